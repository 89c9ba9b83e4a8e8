"""Refits to resampled and simulated tables, and the bootstrap likelihood-ratio test."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from softcount.analysis.dataset import Dataset, without
from softcount.analysis.protocols import Resamplable
from softcount.arrays import Floats
from softcount.errors import SoftcountError, kept_notices
from softcount.learning.em import EM, Run
from softcount.learning.progress import progress_bar
from softcount.learning.settings import FitSettings
from softcount.learning.stacks import repeated, shared_out, stack_size
from softcount.learning.starts import MultiStart
from softcount.models.fit import Fit, Record, fit_of
from softcount.models.resampling import ModelType, Sample
from softcount.models.source import Passes
from softcount.models.states.model import StateModel
from softcount.models.states.resampling import StateSample
from softcount.tables.table import Table
from softcount.threads import Threads, one_blas_thread
from softcount.types import LabelsLike, Lengths, RandomState, TableLike, WeightsLike

Outcome = TypeVar("Outcome")

MOST_REPLICATES = 1_000_000
# Gains in log-likelihood that end a refit. A parameter one standard error off costs 0.5.
ESTIMATE_GAIN = 1e-6
TEST_GAIN = 1e-4
TEST_STARTS = 8


def training_sample(
    estimator: Resamplable,
    X: TableLike | Table,
    sample_weight: WeightsLike | None = None,
    labels: LabelsLike | None = None,
    lengths: Lengths | None = None,
) -> Sample[Any]:
    """Prepare the rows that an estimator was fitted to for refits, and refuse any others."""
    fit, table = estimator.__softcount_fit__(), Table(X)
    if fit.record is None:
        raise SoftcountError(
            "This model was written from parameters, so it has no record of a fit."
        )
    if lengths is not None and fit.timeline is None:
        raise SoftcountError("lengths is for models of sequences.")
    if labels is None and not fit.predicts_any_column and fit.target in table.places:
        labels = fit.target
    X = _in_fitted_order(fit, without(table, _unused_columns(fit, table, labels, sample_weight)))
    with kept_notices():
        data = fit.training_rows(X, labels=labels, sample_weight=sample_weight, lengths=lengths)
        primed = estimator.__softcount_trainer__().primed(fit, X, labels, sample_weight, lengths)
    assert primed.record
    _require_same_rows(fit.record, primed.record, is_bound=primed.log_evidence is not None)
    return primed.using(fit.resources).refit_sample(data)


def _unused_columns(fit: Fit, table: Table, *roles: object) -> list[str]:
    if not fit.named or table.library is None:
        return []
    needed = {column.name for column in fit.columns}
    if fit.timeline is not None:
        roles = *roles, fit.timeline.sequence, fit.timeline.time
    needed.update(role for role in roles if isinstance(role, str))
    return [name for name in table.places if name not in needed]


def _in_fitted_order(fit: Fit, X: Any) -> Any:
    """Put the model's columns in its order, so that a repeated fit lays out its families alike."""
    table = Table(X)
    wanted = [table.places[column.name] for column in fit.columns if column.name in table.places]
    if not fit.named or table.library is None or wanted == sorted(wanted):
        return X
    places = np.arange(table.width)
    places[sorted(wanted)] = wanted
    return nw.from_native(X, eager_only=True)[:, places.tolist()].to_native()


def _require_same_rows(record: Record, again: Record, is_bound: bool) -> None:
    """Compare a fit with its repetition. A variational bound is not repeated exactly."""
    scores_alike = is_bound or math.isclose(
        again.log_likelihood, record.log_likelihood, rel_tol=1e-7, abs_tol=1e-6
    )
    if not math.isclose(again.weight, record.weight) or not scores_alike:
        raise SoftcountError(
            "This needs the rows that the model was fitted to in one piece, with the same weights, "
            f"labels and sequences. These have weight {again.weight:,.6g} and log-likelihood "
            f"{again.log_likelihood:,.3f}, not {record.weight:,.6g} and "
            f"{record.log_likelihood:,.3f}."
        )


@dataclass(frozen=True)
class Replicates:
    """Each has its own generator and runs on one thread, so the number of threads never shows."""

    count: int
    settings: FitSettings
    threads: Threads

    def of_simulations(
        self,
        sample: Sample[ModelType],
        work: Callable[[Sample[ModelType], np.random.Generator], Outcome],
    ) -> list[Outcome]:
        """Do some work on each table that is simulated from the sample's model."""

        def on_simulated(randoms: Sequence[np.random.Generator]) -> list[Outcome]:
            (random,) = randoms
            return [work(sample.simulated(random), random)]

        return self._in_stacks(sample, 1, on_simulated)

    def of_resamples(
        self,
        sample: Sample[ModelType],
        start: ModelType,
        read: Callable[[list[Run[ModelType]]], list[Outcome]],
    ) -> list[Outcome]:
        """Refit to resamples, and `read` each stack of runs as it ends."""
        abandoned = threading.Event()
        size = stack_size(sample.model, len(sample.rows), sample.work) if sample.takes_stacks else 1

        def passes(weights: Floats) -> Passes:
            return sample.stack_passes(weights) if size > 1 else sample.passes(weights[0])

        def refit_stack(randoms: Sequence[np.random.Generator]) -> list[Outcome]:
            weights = np.array([sample.resampled(random) for random in randoms])
            em: EM[ModelType] = EM(
                passes(weights).e_step,
                ESTIMATE_GAIN,
                self.settings.accelerate,
                stop=abandoned,
                e_step_among=lambda members: passes(weights[members]).e_step,
            )
            return read(em.runs_from(repeated(start, len(weights)), self._max_iter))

        try:
            return self._in_stacks(sample, size, refit_stack)
        finally:
            abandoned.set()  # after Ctrl-C, no thread is left to finish a whole stack

    def refit(
        self, start: ModelType, table: Sample[ModelType], least_gain: float
    ) -> Run[ModelType]:
        """Run EM on a simulated table."""
        e_step = table.passes(table.weights).e_step
        em: EM[ModelType] = EM(e_step, least_gain, self.settings.accelerate)
        return em.runs_from(start, self._max_iter)[0]

    @property
    def _max_iter(self) -> int:
        return max(self.settings.max_iter, 1)

    def _in_stacks(
        self,
        sample: Sample[Any],
        size: int,
        work: Callable[[Sequence[np.random.Generator]], list[Outcome]],
    ) -> list[Outcome]:
        randoms, outcomes = self.settings.random.spawn(self.count), []
        stacks, threads = shared_out(randoms, size, sample.work, sample.affordable(self.threads))
        with one_blas_thread():
            for finished in threads.map(work, stacks):
                outcomes += finished
                if self.settings.report:
                    self.settings.report("Refits", len(outcomes), self.count)
        return outcomes


@contextmanager
def replicating(
    estimator: Resamplable, count: int, random_state: RandomState
) -> Iterator[Replicates]:
    """Open the threads and the progress bar for so many refits under an estimator's settings."""
    fit, trainer = estimator.__softcount_fit__(), estimator.__softcount_trainer__()
    if count and fit.log_evidence is not None:
        raise SoftcountError(
            "Refits are for estimate='ml' and 'map'. Under 'bayes', parameters() already has "
            "intervals, and log_evidence_ compares models."
        )
    if random_state is not None:
        trainer = replace(trainer, random_state=random_state)
    with progress_bar(trainer.progress, "Refits") as report, fit.resources.threads() as threads:
        settings = replace(trainer, report=report).settings(fit.model.n_states)
        yield Replicates(count, settings, threads)


def p_values(observed: ArrayLike, simulated: ArrayLike) -> Floats:
    """Compute (b + 1) / (B + 1), where b of the B simulated values reach the observed one."""
    reached = np.asarray(simulated) >= np.asarray(observed) * (1 - 1e-9) - 1e-9
    return np.asarray((reached.sum(axis=0) + 1) / (len(reached) + 1))


def ratio_test(
    smaller: Resamplable, larger: Resamplable, data: Dataset, count: int, random_state: int
) -> dict[str, float]:
    """Test a fit against one with more states, on tables simulated from the smaller."""
    if data.labels is not None:
        raise SoftcountError("The likelihood-ratio test is for fits without labels.")
    null, alternative = fit_of(smaller), fit_of(larger)
    assert null.record
    assert alternative.record
    gain = max(alternative.record.log_likelihood - null.record.log_likelihood, 0.0)
    sample = training_sample(smaller, data.X, data.weights, lengths=data.lengths)
    with replicating(larger, count, random_state) as replicates:
        start = sample.start()

        def simulated_gain(table: Sample[Any], random: np.random.Generator) -> float:
            assert isinstance(table, StateSample)
            assert isinstance(alternative.model, StateModel)
            refitted = replicates.refit(start, table, TEST_GAIN).point
            settings = replace(replicates.settings, random=random, report=None)
            best = _best_log_likelihood(alternative.model, table, settings)
            return max(best - float(refitted.log_likelihood), 0.0)

        gains = replicates.of_simulations(sample, simulated_gain)
    return {"likelihood_ratio": 2 * gain, "p_value": float(p_values(gain, gains))}


def _best_log_likelihood(
    model: StateModel, table: StateSample[Any], settings: FitSettings
) -> float:
    """Fit a model with this one's layout and prior to a table, from a few random starts."""
    source, weight = table.source(model, table.weights), float(table.rows.weights.sum())
    settings = replace(settings, n_init=TEST_STARTS, tol=TEST_GAIN / weight)
    try:
        rows = source.initialization_sample(model, settings.random)
    except SoftcountError:  # too few distinct rows: this table is no evidence for more states
        return math.inf
    em: EM[StateModel] = EM(source.passes.e_step, TEST_GAIN, settings.accelerate)
    best, _ = MultiStart(model, rows, settings).best(em, rows.pooled * (1 / rows.weight))
    return float(em.finish(best, settings.max_iter).point.log_likelihood)
