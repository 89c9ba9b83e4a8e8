"""The base of the models that EM fits: mixtures, naive Bayes, hidden Markov models and networks."""

from abc import ABC
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, cast

from sklearn.base import clone

from softcount.errors import SoftcountError, counted
from softcount.estimators.base import Estimator, Unrecorded, with_statistics
from softcount.estimators.chain_answers import chain_lines
from softcount.estimators.numbered import Numbered
from softcount.estimators.summary import summarize
from softcount.families.priors import (
    Beta,
    Dirichlet,
    Gamma,
    NormalInverseGamma,
    NormalInverseWishart,
)
from softcount.formats import tidy
from softcount.learning import settings
from softcount.learning.checkpoints import watch_for
from softcount.learning.progress import Report, progress_bar
from softcount.learning.settings import FitSettings, remaining
from softcount.learning.trainer import EMOptions, Trained, Trainer
from softcount.models.fit import Fit, ProductFit, fit_of
from softcount.models.hmm.fit import in_sequence
from softcount.models.marginals import NEEDS_BAYES
from softcount.models.state_fit import StateFit
from softcount.tables.columns import used
from softcount.tables.decoding import in_library
from softcount.tables.findings import findings_in, name_for
from softcount.tables.inputs import Inputs
from softcount.tables.sequence_inputs import SequenceInputs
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

    def _trainer(self, options: EMOptions) -> Trainer[EMFit]:
        """Hand the model's own arguments, and those of EM, to what does the fitting."""
        raise NotImplementedError  # SHIM: abstract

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
        >>> monday = NaiveBayes().fit({"sky": ["grey", "blue"]}, ["wet", "dry"])
        >>> tuesday = NaiveBayes().fit({"sky": ["grey", "white"]}, ["wet", "snow"])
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
    ) -> Fit:
        primed = clone(self).set_params(max_iter=0, progress=False)
        order = {} if lengths is None else {"lengths": lengths}
        return fit_of(
            primed.fit(X, sample_weight=sample_weight, labels=labels, start=self, **order)
        )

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
        model, interval = self._fitted.model, settings.interval(interval)
        table = self._with_errors(self._table_of(model))
        if model.averages:
            table = table.with_columns(Numbered(model, self._table_of).errors(interval))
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
        from softcount.estimators.refitting import sample_of

        if hasattr(n, "__len__"):
            raise SoftcountError("n is the number of resamples. Give the classes as labels=.")
        n, interval = settings.whole("n", n, 2, 1_000_000), settings.interval(interval)
        fitted, sample = self._fitted, sample_of(self, X, sample_weight, labels, lengths)
        with self._replicates(n, random_state) as replicates:
            self._errors = fitted, bootstrap(fitted, sample, replicates, interval)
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
        return uncertainty if fit is self._fitted else None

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
        >>> round(float(coin.posterior()["P(won=true | group=0)"].mean()), 3)
        0.667
        """
        fitted = self._fitted
        if not fitted.model.averages:
            raise SoftcountError(NEEDS_BAYES)
        return Numbered(fitted.model, self._table_of).by_key(getattr(fitted, "state_name", None))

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

        fitted: Any = self._fitted
        graph = getattr(fitted, "graph", None)
        if target is None:
            target = graph.names[self._target(None)] if graph else fitted.state_name
        answer = self.query(target, given)
        if isinstance(target, list | tuple) or not answer.probabilities:
            raise SoftcountError(f"informative needs one category as its target, not {target!r}.")
        known = findings_in(given, lambda key: name_for(key, fitted.named))
        closed = {answer.name, *known, *(graph.named(graph.hidden) if graph else ())}
        names = [c.name for c in used(fitted.columns) if c.name not in closed and c.kind != "text"]

        def answers(level: Any) -> Any:
            case = known | {answer.name: level}
            return self.marginals(case) if graph else {own: self.query(own, case) for own in names}

        return in_library(informative(answer, answers, names), fitted.library)

    # SHIM: what the layers below still call

    @contextmanager
    def _replicates(self, count: int, random_state: Any) -> Iterator[Any]:
        from softcount.analysis.replicates import Replicates

        if count and self._fitted.model.averages:
            raise SoftcountError(
                "Refits are for estimate='ml' and 'map'. Under 'bayes', parameters() already has "
                "intervals, and log_evidence_ compares models."
            )
        with progress_bar(self.progress, "Refits") as report, self._threads() as threads:
            plan = self._plan(self._fitted.model.n_states, report)
            yield Replicates(count, replace(plan, random=self._generator(random_state)), threads)

    def _encoded(self, X: Any, **arguments: Any) -> Any:
        from softcount.estimators.refitting import encoded

        return encoded(self, X, **arguments)

    def _with_errors(self, parameters: Any) -> Any:
        """The table of parameters, with standard_error, low, high and boundary if known."""
        if not hasattr(self, "uncertainty_"):
            return parameters
        return parameters.with_columns(self.uncertainty_._frame)

    def _ratio_test(
        self, larger: Any, X: Any, count: int, random_state: Any, **arguments: Any
    ) -> dict[str, float]:
        """This model against a fit with more states, for the table of `select`."""
        from softcount.analysis.replicates import ratio_test
        from softcount.estimators.refitting import sample_of

        if arguments.get("labels") is not None:
            raise SoftcountError("The likelihood-ratio test is for fits without labels.")
        gain = max(larger.log_likelihood_ - self.log_likelihood_, 0.0)
        sample: Any = sample_of(self, X, **arguments)
        with larger._replicates(count, random_state) as replicates:
            p_value = ratio_test(sample, larger._fitted.model, gain, replicates)
        return {"likelihood_ratio": 2 * gain, "p_value": p_value}

    def _table_of(self, model: Any) -> Any:
        return tidy.parameter_table(replace(self._fitted, model=model))

    def _read(
        self, X: Any, labels: Any, weights: Any, lengths: Any = None, anew: Any = False
    ) -> Any:
        if anew:
            return SequenceInputs.read(X, labels, weights, self._timeline(), lengths, False)
        if timeline := self._fitted.timeline:
            return SequenceInputs.read(X, labels, weights, timeline, lengths, True)
        return Inputs.of(X, labels, weights)

    def _rows(self, inputs: Any, threads: Any) -> Any:
        return self._fitted.encoded(inputs, self._resources()).rows

    def _sequences(self, X: Any, lengths: Any, threads: Any) -> Any:
        return in_sequence(self._fitted.encode(X, lengths=lengths))

    def _hits(self, X: Any, y: Any, weights: Any) -> Any:
        return self._fitted.hits(X, labels=y, sample_weight=weights, resources=self._resources())

    def _covariance_note(self) -> str:
        fitted = self._fitted
        has_reals = any(column.is_gaussian and column.is_plain for column in fitted.columns)
        has_reals |= fitted.covariance == "tied" and any(c.is_response for c in fitted.columns)
        return f", {fitted.covariance} covariance" * has_reals

    def _summary(self) -> Any:
        fit = self._fitted
        size = len(fit.states)
        if fit.task == "classification":
            return summarize(fit, f"Naive Bayes with {size} class{'es' * (size > 1)}")
        title = f"{counted(size, fit.noun)}{self._covariance_note()}"
        if fit.timeline:
            return summarize(fit, f"Hidden Markov model with {title}", chain_lines(fit))
        return summarize(fit, f"Mixture of {title}")


def state_start(start: object) -> StateFit | None:
    """Give the fit behind the argument `start` of a model that has one state per row."""
    if start is None:
        return None
    fit = fit_of(start) if isinstance(start, Estimator) else None
    if not isinstance(fit, StateFit):
        raise SoftcountError("start must be a fitted model, or one made by from_parameters.")
    return fit
