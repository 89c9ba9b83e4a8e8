"""`Mixture`: hidden groups in a table of any columns."""

from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray
from sklearn.base import DensityMixin

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted, listing
from softcount.estimators import answers
from softcount.estimators.conditioning import rows_to_draw
from softcount.estimators.hidden import Hidden
from softcount.estimators.rowwise import RowwiseEstimator
from softcount.learning import settings
from softcount.models.fit import MixtureFit
from softcount.models.inference import draw_states
from softcount.models.logit import LogitWeights
from softcount.tables.columns import used
from softcount.tables.table import Table

if TYPE_CHECKING:
    from softcount.analysis.latent_classes import GoodnessOfFit


class Mixture(DensityMixin, Hidden[MixtureFit], RowwiseEstimator):  # type: ignore[misc]
    """A mixture over real, category, count and text columns, with empty cells marginalised.

    Parameters
    ----------
    n_components : the number of groups.
    covariance : "full", "diag", "tied" or "spherical", for the real columns.
    covariates : columns of which the groups' shares are a multinomial logit.
    regress : a dict from a real column to its predictors, for a regression in each group.
    columns : a dict of column to kind, or one kind for all. Others are inferred from their values.
    estimate : "map" adds about one pseudo-row; "ml" is plain maximum likelihood; "bayes" keeps the
        posterior and averages over it, and empties the groups that it does not need.
    smoothing : Laplace's k for categories and words, in place of the pseudo-row.
    prior : a dict from column, or "weights", to a typed prior such as `Dirichlet`.
    fixed : parameters to hold: a dict of values, or a list of names to take from `start`.
    n_init : the number of short starts, of which the best are finished; None for 40 to 120.
    max_iter, tol : EM ends after `max_iter` steps, or at a gain below `tol` per unit of weight.
    accelerate : whether to extrapolate EM. The objective never falls either way.
    random_state : the seed of the starts, and the default seed of draws.
    n_jobs : the number of threads; None for all cores. It never changes the result.
    memory : a budget such as "2GB". A file or lazy frame that is too large for it is streamed.
    checkpoint : a file to which EM saves as it goes, and from which the same fit resumes.
    progress : whether to show a progress bar on long fits.
    """

    _kind, _noun, _most_states = "Mixture", "component", 10_000
    _latent = LogitWeights.declarations

    def __init__(
        self,
        n_components: int = 2,
        *,
        covariance: str = "full",
        covariates: Any = None,
        regress: Any = None,
        columns: Any = None,
        estimate: str = "map",
        smoothing: float | None = None,
        prior: Any = None,
        fixed: Any = None,
        n_init: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-10,
        accelerate: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        memory: int | str | None = None,
        checkpoint: Any = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.covariates = covariates
        self.regress = regress
        self.columns = columns
        self.estimate = estimate
        self.smoothing = smoothing
        self.prior = prior
        self.fixed = fixed
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.checkpoint = checkpoint
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        start: Any = None,
    ) -> Self:
        """Learn from a table, an array, a sparse matrix of word counts, or a file.

        `y` is ignored. `labels` holds the known groups, with gaps. It and `sample_weight` may name
        a column of X. `start` is a model whose parameters begin EM.
        """
        self._fit(X, labels, sample_weight, start)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        forget: float = 0.0,
    ) -> Self:
        """Run EM on more rows, while the earlier rows keep the soft counts that they had.

        `forget` is the share of their weight that they lose first.
        """
        self._fit_more(X, labels, sample_weight, forget=forget)
        return self

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> NDArray[Any]:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, **arguments).predict(X)

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        log_likelihood, _, weight = self._totals(X, None, sample_weight)
        return log_likelihood / weight

    def sample(
        self,
        n: int | None = None,
        random_state: Any = None,
        *,
        state_column: str | None = None,
        given: Any = None,
    ) -> Any:
        """A table of `n` new rows. `state_column` names a further column for their groups.

        `given` holds any predictors and covariates, as a table or a dict: one row for all, or one
        for each. Without `n`, one row is drawn, or one for each that is given.
        """
        fitted, random = self._fitted, self._generator(random_state)
        model, rows = fitted.model, rows_to_draw(fitted, given, n)
        if model.families[0].design and len(rows):
            states = draw_states(model.prior_shares(rows), random)
        else:
            states = self._draw_states(len(rows), random)
        return answers.sample(fitted, states, random, state_column, given=rows)

    def goodness_of_fit(
        self, X: Any, n: int = 200, *, sample_weight: Any = None, random_state: Any = None
    ) -> "GoodnessOfFit":
        """For latent classes and their training rows: G², χ², and each pair of columns' residual.

        The p-values come from `n` tables simulated with the same gaps; 0 leaves them out.
        """
        from softcount.analysis.latent_classes import goodness_of_fit
        from softcount.estimators.refitting import require_generative, sample_of

        fitted, n = self._fitted, settings.whole("n", n, 0, 1_000_000)
        require_generative(self, "goodness_of_fit")
        if others := [own.name for own in used(fitted.columns) if own.kind != "category"]:
            raise SoftcountError(
                f"goodness_of_fit counts patterns of categories, which {listing(others)} is not."
            )
        table = Table(X)
        sample: Any = sample_of(self, table.original, sample_weight)
        if sample.has_labels:
            raise SoftcountError("goodness_of_fit is for fits without labels.")
        with self._replicates(n, random_state) as replicates:
            return goodness_of_fit(fitted, sample, replicates, table.library or fitted.library)

    def _title(self) -> str:
        return f"Mixture of {counted(len(self._fitted.states), 'group')}{self._covariance_note()}"

    @property
    def weights_(self) -> Floats:
        """The groups' shares; with covariates, of the rows that the model was fitted to."""
        return self._fitted.model.shares.copy()
