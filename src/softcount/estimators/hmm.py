"""`HMM`: hidden regimes in sequences of rows with any columns."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import DensityMixin

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted
from softcount.estimators import answers, chain_answers
from softcount.estimators.by_parts import by_parts
from softcount.estimators.conditioning import rows_to_draw
from softcount.estimators.hidden import Hidden
from softcount.estimators.inputs import Inputs
from softcount.estimators.sequence_inputs import (
    SequenceInputs,
    allowed_of,
    announce_lengths_as_y,
    require_allowed_labels,
    timeline_of,
)
from softcount.estimators.summary import Summary, summarize
from softcount.estimators.tracker import Tracker, forecast_after
from softcount.families.distribution import Distribution
from softcount.learning import settings
from softcount.models.hmm import inference
from softcount.models.hmm.chain import MarkovChain
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.pieces import Sequences
from softcount.models.hmm.source import ChainSource
from softcount.tables.columns import Column, Label
from softcount.tables.decoding import in_library
from softcount.tables.encoding import Rows
from softcount.tables.resources import Resources
from softcount.tables.sequences import Order, Timeline, checked_lengths
from softcount.tables.table import Table
from softcount.threads import Threads

if TYPE_CHECKING:
    from softcount.analysis.dataset import Dataset


class HMM(DensityMixin, Hidden[HMMFit]):  # type: ignore[misc]
    """A hidden Markov model over real, category, count and text columns, with gaps marginalised.

    Rows may come in any order, and results come back in that order. Without a column of sequences,
    `lengths` on any method splits the rows into sequences; without either they are one.

    Parameters
    ----------
    n_states : the number of hidden states.
    sequence : the column that names each row's sequence.
    time : the column that orders the rows of a sequence; None if they are in order.
    time_step : the time from one step to the next, such as 1, "15m", "1d", "1mo" or "auto", which
        makes skipped steps empty rows. With None each row is one step.
    allowed : (states, states) booleans: which moves, from row to column, can happen. Or a name:
        besides staying, "left-to-right" allows any later state, and "line" and "ring" the next.
    prior : as in `Mixture`, with the keys "initial" and "transitions" for the chain.
    covariance, regress, columns, estimate, smoothing, fixed, n_init, max_iter, tol, accelerate,
    random_state, n_jobs, memory, checkpoint, progress : as in `Mixture`.
    """

    _kind, _noun, _spare_name, _most_states = "HMM", "state", "state", 1_000
    _latent = MarkovChain.declarations

    def __init__(
        self,
        n_states: int = 2,
        *,
        sequence: str | int | None = None,
        time: str | int | None = None,
        time_step: Any = None,
        allowed: Any = None,
        covariance: str = "full",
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
        self.n_states, self.allowed, self.regress = n_states, allowed, regress
        self.sequence, self.time, self.time_step = sequence, time, time_step
        self.covariance, self.columns, self.fixed = covariance, columns, fixed
        self.estimate, self.smoothing, self.prior = estimate, smoothing, prior
        self.memory, self.checkpoint = memory, checkpoint
        self.n_init, self.max_iter, self.tol, self.accelerate = n_init, max_iter, tol, accelerate
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    # Learning

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        start: Any = None,
        lengths: Any = None,
    ) -> Self:
        """Learn by Baum-Welch, from a table, an array, a sparse matrix of word counts, or a file.

        `y` is ignored. `labels` holds the known states, with gaps. It and `sample_weight` may name
        a column of X. Weights are constant within a sequence, so they may also come as a dict by
        sequence or as one for each of `lengths`. `start` is a model whose parameters begin EM.
        """
        self._fit(X, labels, sample_weight, start, lengths=lengths, y=y, anew=True)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        lengths: Any = None,
        forget: float = 0.0,
    ) -> Self:
        """Run EM on more sequences, while the earlier ones keep the soft counts that they had.

        `forget` is the share of their weight that they lose first.
        """
        anew = not hasattr(self, "_state")
        if not anew:
            chain = self._fitted.model.chain
            allowed = allowed_of(self.allowed, chain.n_states)
            if (chain.open_moves != (True if allowed is None else allowed)).any():
                raise SoftcountError("This model was fitted with other allowed moves. Fit it anew.")
        self._fit_more(X, labels, sample_weight, (), forget, lengths=lengths, y=y, anew=anew)
        return self

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> NDArray[Any]:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, **arguments).predict(X, lengths=arguments.get("lengths"))

    def _timeline(self) -> Timeline:
        return timeline_of(self.sequence, self.time, self.time_step)

    def _order(self, **options: Any) -> Timeline:
        return self._timeline() if options.get("anew") else self._fitted.timeline

    def _read(self, X: Any, labels: Any, sample_weight: Any, **options: Any) -> SequenceInputs:
        timeline, is_known = options.get("timeline"), not options.get("anew", False)
        inputs = SequenceInputs.read(
            X, labels, sample_weight, timeline or self._order(**options), options.get("lengths"),
            is_known and not timeline,
        )  # fmt: skip
        announce_lengths_as_y(options.get("y"), inputs.table.n_rows)
        return inputs

    def _bare_layout(
        self,
        columns: tuple[Column, ...],
        states: tuple[Label, ...],
        target: str | None,
        named: bool,
        library: str | None,
    ) -> HMMFit:
        covariance, timeline = self._covariance(), self._timeline()
        blank = HiddenMarkovModel.blank(
            columns, len(states), covariance, allowed_of(self.allowed, len(states))
        )
        return HMMFit(
            blank, columns, named, library,
            covariance=covariance, states=states, target=target, timeline=timeline,
        )  # fmt: skip

    def _source(self, layout: HMMFit, inputs: Inputs, rows: Rows, threads: Threads) -> ChainSource:
        assert isinstance(inputs, SequenceInputs)
        require_allowed_labels(layout, sequences := inputs.sequences(rows), threads)
        return ChainSource(layout.model, sequences, threads)

    # States

    def _sequences(
        self, X: Any, lengths: Any, threads: Threads, sample_weight: Any = None
    ) -> tuple[Sequences, Order]:
        inputs = cast(SequenceInputs, self._inputs(X, None, sample_weight, lengths=lengths))
        return inputs.sequences(self._rows(inputs, threads)), inputs.order

    @by_parts
    def predict(self, X: Any, *, lengths: Any = None) -> NDArray[Any]:
        """Each row's state on the most probable path through its sequence, by Viterbi."""
        with self._threads() as threads:
            sequences, order = self._sequences(X, lengths, threads)
            path = inference.paths(self._fitted.model, sequences, threads)[0]
        return np.asarray(self._labels[order.restored(path)])

    @by_parts
    def predict_proba(self, X: Any, *, lengths: Any = None) -> Floats:
        """(rows, states): the probability of each state, given the row's whole sequence."""
        with self._threads() as threads:
            sequences, order = self._sequences(X, lengths, threads)
            return order.restored(inference.smooth(self._fitted.model, sequences, threads))

    def _predictions(self, X: Any) -> dict[str, Any]:
        model = self._fitted.model
        with self._threads() as threads:
            sequences, order = self._sequences(X, None, threads)
            path = inference.paths(model, sequences, threads)[0]
            chances = inference.smooth(model, sequences, threads)
        return answers.predictions(self._fitted.states, *map(order.restored, (path, chances)))

    @by_parts
    def filter(self, X: Any, *, lengths: Any = None) -> Floats:
        """(rows, states): the probability of each state, given the row and the earlier ones.

        To go on as more rows arrive, use `tracker`.
        """
        with self._threads() as threads:
            sequences, order = self._sequences(X, lengths, threads)
            found = inference.forward(self._fitted.model, sequences, threads, keep=True)
        inference.require_possible(found.scores, sequences)
        return order.restored(found.filtered)

    def tracker(self) -> Tracker:
        """An object whose `filter` and `forecast` go on from the rows that it has seen."""
        return Tracker(self._fitted, self.n_jobs)

    def sample_paths(
        self, X: Any, n: int = 1, random_state: Any = None, *, lengths: Any = None
    ) -> NDArray[Any]:
        """(n, rows): paths of states, each one joint draw given the rows."""
        n, random = settings.whole("n", n, 1), self._generator(random_state)
        with self._threads() as threads:
            sequences, order = self._sequences(X, lengths, threads)
            drawn = inference.paths(self._fitted.model, sequences, threads, random, n)
        return np.asarray(self._labels[order.restored(drawn.T).T])

    def expected_moves(self, X: Any, *, sample_weight: Any = None, lengths: Any = None) -> Floats:
        """(from, to): how many times each move happened in X, in expectation."""
        with self._threads() as threads:
            sequences, _ = self._sequences(X, lengths, threads, sample_weight)
            return inference.expected_moves(self._fitted.model, sequences, threads)

    # Scores

    def _scores(self, inputs: Inputs, rows: Rows, threads: Threads) -> Floats:
        assert isinstance(inputs, SequenceInputs)
        found = inference.forward(self._fitted.model, inputs.sequences(rows), threads)
        return inputs.order.restored(found.scores)

    @by_parts
    def score_samples(self, X: Any, y: Any = None, *, lengths: Any = None) -> Floats:
        """The log probability of what each row shows, given the earlier rows of its sequence.

        From an impossible row on, a sequence scores minus infinity.
        """
        inputs = self._inputs(X, lengths=lengths)
        with self._threads() as threads:
            return self._scores(inputs, self._rows(inputs, threads), threads)

    def score(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, lengths: Any = None
    ) -> float:
        """The mean of `score_samples`."""
        log_likelihood, _, weight = self._totals(X, None, sample_weight, lengths=lengths)
        return log_likelihood / weight

    def bic(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, lengths: Any = None
    ) -> float:
        """-2 log L + p ln N, with N the total weight of the rows that show anything."""
        totals = self._at_parameters()._totals(X, None, sample_weight, lengths=lengths)
        return self._bic(*totals[:2])

    def aic(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, lengths: Any = None
    ) -> float:
        """-2 log L + 2p."""
        totals = self._at_parameters()._totals(X, None, sample_weight, lengths=lengths)
        return 2 * self.n_parameters_ - 2 * totals[0]

    # Cells

    def forecast(
        self, X: Any, steps: int = 1, *, interval: float = 0.95, lengths: Any = None
    ) -> Any:
        """A table with a row for each of the `steps` that follow each sequence of X.

        It has the states' probabilities; for a number its mean, `_std`, and the `_low` and `_high`
        ends of the central `interval`; and for a category its likeliest level and each level's
        probability.
        """
        resources = Resources(self.n_jobs, self.memory)
        return forecast_after(self._fitted, X, steps, interval, lengths, resources)

    @by_parts
    def impute(
        self, X: Any, draw: bool = False, *, random_state: Any = None, lengths: Any = None
    ) -> Any:
        """A copy of X with its empty cells filled, given the whole of each sequence.

        With `draw`, a sequence's gaps are one joint random draw. Otherwise as in `Mixture`.
        """
        inputs = cast(SequenceInputs, self._inputs(X, lengths=lengths))
        random = self._generator(random_state) if draw else None
        with self._threads() as threads:
            return chain_answers.impute(self._fitted, inputs, random, threads)

    def query(self, target: str, given: Mapping[str, Any] | None = None) -> Distribution:
        """The distribution of a column or the state, given others, at one step in the long run."""
        return answers.query(chain_answers.one_step(self._fitted), target, given)

    def sample(
        self,
        n: int | None = None,
        random_state: Any = None,
        *,
        lengths: Any = None,
        state_column: str | None = None,
        given: Any = None,
    ) -> Any:
        """A table of one new sequence of `n` rows, or of sequences of these `lengths`.

        `state_column` names a further column for their states. `given` holds the predictors of
        `regress`, as in `Mixture`, with its rows in the order of the steps.
        """
        total = None if n is None else settings.whole("n", n, 0)
        total = total if lengths is None else int(checked_lengths(lengths, total).sum())
        rows = rows_to_draw(self._fitted, given, total)
        sizes = checked_lengths(lengths, len(rows))
        return chain_answers.sample(
            self._fitted, sizes, self._generator(random_state), state_column, rows
        )

    # Diagnostics

    def pseudo_residuals(self, X: Any, *, lengths: Any = None) -> Any:
        """Each numeric cell as a normal score under its forecast from the earlier rows.

        If the model is right, each column's scores are independent and standard normal.
        """
        from softcount.analysis.residuals import pseudo_residuals
        from softcount.estimators.refitting import require_generative

        require_generative(self, "pseudo_residuals")
        model, table = self._fitted.model, Table(X)
        with self._threads() as threads:
            sequences, order = self._sequences(table.original, lengths, threads)
            inference.require_possible(
                inference.forward(model, sequences, threads).scores, sequences
            )
            frame = pseudo_residuals(model, sequences, threads)
        frame = frame if order.steps is None else frame[order.steps]
        return in_library(frame, table.library or self._fitted.library)

    def _judges(self, data: "Dataset") -> tuple[Any, Callable[[int], Any]]:
        from softcount.estimators.refitting import beginning_at

        return self, beginning_at(self, data.X, **data.order)

    # Results

    @property
    def initial_(self) -> Floats:
        """Each state's probability at the first step."""
        return self._fitted.model.chain.initial.copy()

    @property
    def transitions_(self) -> Floats:
        """(from, to): the probabilities of the next state."""
        return self._fitted.model.chain.transitions.copy()

    @property
    def stationary_(self) -> Floats:
        """Each state's share of the steps in the long run, starting from `initial_`."""
        return self._fitted.model.chain.stationary.copy()

    @property
    def expected_stay_(self) -> Floats:
        """The mean number of steps in one visit to each state; infinity if it is never left."""
        return self._fitted.model.chain.expected_stay

    def summary(self) -> Summary:
        """What was read, how the fit went, and each state's moves and profile, as text."""
        return summarize(self._fitted, self._title(), chain_answers.chain_lines(self._fitted))

    def _facts(self) -> dict[str, Any]:
        chain = {"initial": self.initial_.tolist(), "transitions": self.transitions_.tolist()}
        return super()._facts() | chain

    def _title(self) -> str:
        states = counted(len(self._fitted.states), "state")
        return f"Hidden Markov model with {states}{self._covariance_note()}"
