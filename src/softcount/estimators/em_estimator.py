"""The base of the models that EM fits: mixtures, naive Bayes, hidden Markov models and networks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, cast

from sklearn.base import clone

from softcount import checks
from softcount.analysis.posterior import parameters_with_errors, posterior_marginals
from softcount.errors import SoftcountError
from softcount.estimators.base import Estimator, Unrecorded, with_statistics
from softcount.families.priors import (
    Beta,
    Dirichlet,
    Gamma,
    NormalInverseGamma,
    NormalInverseWishart,
)
from softcount.learning.checkpoints import watch_for
from softcount.learning.progress import Report, progress_bar
from softcount.learning.settings import FitSettings, remaining
from softcount.learning.trainer import EMOptions, Trained, Trainer
from softcount.models.fit import Fit, ProductFit, fit_of
from softcount.models.marginals import NEEDS_BAYES
from softcount.models.states.fit import StateFit
from softcount.tables.decoding import in_library
from softcount.types import (
    ColumnKey,
    Findings,
    Frame,
    LabelsLike,
    Lengths,
    RandomState,
    TableLike,
    WeightsLike,
)

if TYPE_CHECKING:  # the analysis is imported when first needed
    from softcount.analysis.uncertainty import Uncertainty
    from softcount.report.context import Provenance

EMFit = TypeVar("EMFit", bound=ProductFit)

TypedPrior: TypeAlias = Beta | Dirichlet | Gamma | NormalInverseGamma | NormalInverseWishart
# One prior, or one for each state: for all the columns that it suits, or by column.
PriorLike: TypeAlias = (
    TypedPrior | Sequence[TypedPrior] | Mapping[Any, TypedPrior | Sequence[TypedPrior]]
)


class EMEstimator(Estimator[EMFit], ABC):
    """What the models share that are products of families, and that EM fits from many starts.

    Attributes
    ----------
    starts_ : dict of str to int
        How many starts were tried, were finished, and reached the best fit.
    log_evidence_ : float
        Under `estimate="bayes"`, the log probability of the training rows under the prior.
    uncertainty_ : Uncertainty
        What `bootstrap` found.

    Examples
    --------
    >>> from softcount import Mixture
    >>> Mixture(2, columns="count", n_init=3).fit({"n": [0, 1, 1, 18, 20, 21]}).starts_["tried"]
    3
    """

    _default_smoothing: ClassVar[float | None] = None
    _default_n_init: ClassVar[int | None] = None
    _errors: "tuple[Fit, Uncertainty] | None" = None  # of the bootstrap, and the fit that has them

    # Fitting

    @abstractmethod
    def _trainer(self, options: EMOptions) -> Trainer[EMFit]:
        """Hand the model's own arguments, and those of EM, to what does the fitting."""

    def _options(self, report: Report | None) -> EMOptions:
        return EMOptions(
            estimate=self.estimate,
            smoothing=self.smoothing,
            default_smoothing=self._default_smoothing,
            n_init=self.n_init,
            default_n_init=self._default_n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            accelerate=self.accelerate,
            random_state=self.random_state,
            resources=self._resources(),
            report=report,
            watch=partial(watch_for, type(self).__name__, self.get_params(deep=False)),
        )

    def _fit(
        self,
        X: TableLike,
        labels: LabelsLike | None,
        sample_weight: WeightsLike | None,
        start: Fit | None,
        **reading: Any,
    ) -> Self:
        """The subclass has checked that its trainer can begin at the `start`."""
        with self._fitting(X, labels, sample_weight, **reading) as (inputs, report):
            trainer = self._trainer(self._options(report))
            return self._keep(trainer.fit(inputs, cast("EMFit | None", start)))

    def _fit_more(
        self,
        X: TableLike,
        labels: LabelsLike | None,
        sample_weight: WeightsLike | None,
        forget: float,
        make_trainer: Callable[[EMOptions], Trainer[EMFit]] | None = None,
        **reading: Any,
    ) -> Self:
        kept = remaining(forget)
        old = with_statistics(self._fitted) if self.__sklearn_is_fitted__() else None
        with self._fitting(X, labels, sample_weight, **reading) as (inputs, report):
            trainer = (make_trainer or self._trainer)(self._options(report))
            if old is None:
                return self._keep(trainer.fit(inputs, None))
            return self._keep(trainer.partial_fit(inputs, old, kept))

    def _keep(self, trained: Trained[EMFit]) -> Self:
        self._state = trained.fit
        trained.announce()
        return self

    def merge(self, other: Self) -> Self:
        """Add the statistics of a model that was fitted to other rows, in place.

        Where nothing was hidden, the result is that of one fit to all the rows, under this
        model's settings. Hidden states can be merged only if labels named them in both fits.

        Parameters
        ----------
        other : estimator
            A fitted model of the same class and columns. Networks need the same arcs.

        Returns
        -------
        self

        Examples
        --------
        >>> from softcount import NaiveBayes
        >>> monday = NaiveBayes().fit({"sky": ["grey", "blue"] * 2}, ["wet", "dry"] * 2)
        >>> tuesday = NaiveBayes().fit({"sky": ["grey", "white"] * 2}, ["wet", "snow"] * 2)
        >>> monday.merge(tuesday).classes_.tolist()
        ['dry', 'snow', 'wet']
        """
        if not isinstance(other, Estimator) or type(fit_of(other)) is not type(self._fitted):
            raise SoftcountError(
                f"A {type(self).__name__} merges only with another, not {type(other).__name__}."
            )
        return self._merge(cast(EMFit, fit_of(other)))

    def _merge(self, other: EMFit) -> Self:
        trainer = self._trainer(self._options(None))
        return self._keep(trainer.merge(with_statistics(self._fitted), with_statistics(other)))

    @property
    def starts_(self) -> dict[str, int]:
        """How many starts were `tried` and `finished`, and how many of those are `at_best`."""
        record = self._record
        return {
            "tried": record.starts_tried,
            "finished": record.starts_finished,
            "at_best": record.starts_at_best,
        }

    # Refitting, for the analysis

    def __softcount_primed__(
        self,
        X: TableLike,
        sample_weight: WeightsLike | None,
        labels: LabelsLike | None,
        lengths: Lengths | None,
    ) -> EMFit:
        primed = clone(self).set_params(max_iter=0, progress=False)
        order = {} if lengths is None else {"lengths": lengths}
        primed.fit(X, sample_weight=sample_weight, labels=labels, start=self, **order)
        return cast(EMFit, fit_of(primed))

    @contextmanager
    def __softcount_refitting__(self, random_state: RandomState) -> Iterator[FitSettings]:
        with progress_bar(self.progress, "Refits") as report:
            of_refits = self._options(report).settings(self._fitted.model.n_states)
            yield replace(of_refits, random=self._generator(random_state))

    # Parameters and their uncertainty

    def parameters(self, interval: float = 0.95) -> Frame:
        """Give every parameter as a line of a tidy table, which `from_parameters` takes back.

        Parameters
        ----------
        interval : float, default 0.95
            Under `estimate="bayes"`, the probability of each central interval.

        Returns
        -------
        table
            With the columns `part`, `state`, `column`, `level` and `value`. After `bootstrap` it
            also has `standard_error`, `low`, `high` and `boundary`. Under `estimate="bayes"` the
            value is the posterior's mean, and it has the first three of these for the posterior.

        Examples
        --------
        >>> from softcount import Mixture
        >>> model = Mixture(1, estimate="ml").fit({"side": ["heads", "heads", "heads", "tails"]})
        >>> model.parameters().select("part", "level", "value").rows()
        [('weight', None, 1.0), ('probability', 'heads', 0.75), ('probability', 'tails', 0.25)]
        """
        interval, uncertainty = checks.interval(interval), self._uncertainty()
        table = parameters_with_errors(
            self._fitted, interval, uncertainty.frame if uncertainty else None
        )
        return in_library(table, self._fitted.library)

    def bootstrap(
        self,
        X: TableLike,
        n: int = 200,
        *,
        interval: float = 0.95,
        sample_weight: WeightsLike | None = None,
        labels: LabelsLike | None = None,
        lengths: Lengths | None = None,
        random_state: RandomState = None,
    ) -> Self:
        """Refit to resamples of the training rows, so that `parameters` has standard errors.

        A hidden Markov model resamples whole sequences, or simulates them if it has fewer than ten.

        Parameters
        ----------
        X : table
            The rows of the fit.
        n : int, default 200
            The number of resamples.
        interval : float, default 0.95
            The probability of each interval.
        sample_weight, labels, lengths : optional
            As in the fit. In naive Bayes, `labels` holds the classes.
        random_state : int or Generator, optional
            The seed of the resamples, by default the model's.

        Returns
        -------
        self
            With `uncertainty_`.

        Examples
        --------
        >>> from softcount import Mixture
        >>> tosses = {"side": ["heads", "tails"] * 50}
        >>> table = Mixture(1).fit(tosses).bootstrap(tosses, n=100).parameters()
        >>> table["standard_error"].round(2).to_list()
        [0.0, 0.05, 0.05]
        """
        from softcount.analysis.uncertainty import bootstrap

        uncertainty = bootstrap(self, X, n, interval, sample_weight, labels, lengths, random_state)
        self._errors = self._state, uncertainty
        return self

    @property
    def uncertainty_(self) -> "Uncertainty":
        """What `bootstrap` found. Any further fit drops it."""
        uncertainty = self._uncertainty()
        if uncertainty is None:
            raise Unrecorded("This fit has no standard errors yet. Call bootstrap first.")
        return uncertainty

    def _uncertainty(self) -> "Uncertainty | None":
        if self._errors is None:
            return None
        fit, uncertainty = self._errors
        return uncertainty if fit is self._state else None

    def posterior(self) -> Mapping[str, Any]:
        """Give each parameter's marginal posterior, under `estimate="bayes"`.

        Returns
        -------
        mapping of str to frozen SciPy distribution
            Keys read as "P(wrapper=red | flavor=lime)", "mean(height | group=0)" or
            "P(class=spam)". A parameter that is certain has none.

        Examples
        --------
        >>> from softcount import Beta, Mixture
        >>> coin = Mixture(1, estimate="bayes", prior=Beta(1, 1)).fit({"won": [True] * 3 + [False]})
        >>> round(float(coin.posterior()["P(won=True | group=0)"].mean()), 3)
        0.667
        """
        return posterior_marginals(self._fitted)

    @property
    def log_evidence_(self) -> float:
        """log p(the training rows), averaged over the prior; a lower bound if any was hidden."""
        evidence = self._fitted.log_evidence
        if evidence is None:
            raise Unrecorded(NEEDS_BAYES)
        return evidence

    # Diagnostics

    def informative(self, target: ColumnKey | None = None, given: Findings | None = None) -> Frame:
        """Rank the columns by how much each would tell about a category.

        Parameters
        ----------
        target : str or int, optional
            The category. The default is the class or state, and in a network its `target`.
        given : dict, optional
            Values that are known already, by column.

        Returns
        -------
        table
            By `column`: `bits` is the mutual information, and `share` its part of the target's
            entropy.

        Examples
        --------
        >>> from softcount import Mixture
        >>> model = Mixture.from_parameters(
        ...     weights=[0.5, 0.5],
        ...     probabilities={"coin": [[0.5, 0.5], [0.5, 0.5]], "badge": [[1, 0], [0, 1]]},
        ... )
        >>> ranking = model.informative()
        >>> ranking["column"].to_list(), ranking["bits"].round(2).to_list()
        (['badge', 'coin'], [1.0, 0.0])
        """
        from softcount.analysis.information import informative

        target = self._default_target() if target is None else target
        table = informative(self._fitted, target, given)
        return in_library(table, self._fitted.library)

    def _default_target(self) -> str:
        return cast(StateFit, self._fitted).state_name

    def _provenance(self) -> "Provenance":
        return replace(super()._provenance(), uncertainty=self._uncertainty(), refitter=self)


def state_start(start: object) -> StateFit | None:
    """Give the fit behind the argument `start` of a model that has one state per row."""
    if start is None:
        return None
    fit = fit_of(start) if isinstance(start, Estimator) else None
    if not isinstance(fit, StateFit):
        raise SoftcountError("start must be a fitted model, or one made by from_parameters.")
    return fit
