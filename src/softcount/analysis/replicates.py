"""The loop of every bootstrap, and the likelihood-ratio test."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from softcount.analysis.refits import Sample, StateSample
from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.families.categorical.category import Categorical
from softcount.learning.em import EM, Run
from softcount.learning.settings import FitSettings
from softcount.learning.stacks import repeated, shared_out
from softcount.learning.starts import search
from softcount.models.source import Passes
from softcount.threads import Threads, one_blas_thread

Result = TypeVar("Result")

# Gains in log-likelihood that end a refit. A parameter one standard error off costs 0.5.
ESTIMATE_GAIN = 1e-6
TEST_GAIN = 1e-4
TEST_STARTS = 8


@dataclass(frozen=True)
class Replicates:
    """Each has its own generator and runs on one thread, so the number of threads never shows."""

    count: int
    plan: FitSettings
    threads: Threads

    def run(self, sample: Sample, work: Callable[[np.random.Generator], Result]) -> list[Result]:
        return self._stacks(sample, 1, lambda randoms: [work(*randoms)])

    def resamples(
        self, sample: Sample, start: Any, read: Callable[[list[Run[Any]]], list[Result]]
    ) -> list[Result]:
        """What is `read` from the refits to resamples, a stack at a time."""

        def refits(randoms: Sequence[np.random.Generator]) -> list[Result]:
            weights = np.array([sample.resampled(own) for own in randoms])
            em: EM[Any] = EM(
                sample.stack_passes(weights).e_step,
                ESTIMATE_GAIN,
                self.plan.accelerate,
                stop=given_up,
                e_step_among=lambda some: sample.stack_passes(weights[some]).e_step,
            )
            return read(em.runs_from(repeated(start, len(weights)), max(self.plan.max_iter, 1)))

        given_up = threading.Event()
        try:
            return self._stacks(sample, sample.stack_size, refits)
        finally:
            given_up.set()  # after Ctrl-C, no thread is left to finish a whole stack

    def _stacks(
        self,
        sample: Sample,
        size: int,
        work: Callable[[Sequence[np.random.Generator]], list[Result]],
    ) -> list[Result]:
        randoms, results = self.plan.random.spawn(self.count), []
        stacks, threads = shared_out(randoms, size, sample.work, sample.affordable(self.threads))
        with one_blas_thread():
            for some in threads.map(work, stacks):
                results += some
                if self.plan.report:
                    self.plan.report("Refits", len(results), self.count)
        return results

    def refit(self, start: Any, passes: Passes, least_gain: float = ESTIMATE_GAIN) -> Run[Any]:
        em: EM[Any] = EM(passes.e_step, least_gain, self.plan.accelerate)
        return em.runs_from(start, max(self.plan.max_iter, 1))[0]


def start_of(sample: Sample) -> Any:
    """The model, with its categories a little off 0, which EM could never leave."""
    model = sample.model
    statistics, _ = sample.passes(sample.weights).e_step(model)
    families = tuple(
        family.m_step(own + family.pool(own) * 0.01) if isinstance(family, Categorical) else family
        for family, own in zip(model.families, statistics.parts, strict=True)
    )
    return replace(model, families=families)


def p_values(observed: Any, simulated: Any) -> Floats:
    """(b + 1) / (B + 1), where b of the B simulated values reach the observed one."""
    reached = np.asarray(simulated) >= np.asarray(observed) * (1 - 1e-9) - 1e-9
    return np.asarray((reached.sum(axis=0) + 1) / (len(reached) + 1))


def ratio_test(sample: StateSample, larger: Any, gain: float, replicates: Replicates) -> float:
    """How often a table drawn from the sample's model lets the `larger` one gain this much."""
    start = start_of(sample)

    def simulated_gain(random: np.random.Generator) -> float:
        table = sample.simulated(random)
        fewer = replicates.refit(start, table.passes(table.weights), TEST_GAIN).point
        source, weight = table.source(larger), float(table.rows.weights.sum())
        plan = replace(
            replicates.plan, n_init=TEST_STARTS, tol=TEST_GAIN / weight, random=random, report=None
        )
        try:
            field = source.initialization_sample(larger, random)
        except SoftcountError:  # too few distinct rows: this table is no evidence for more states
            return math.inf
        em: EM[Any] = EM(source.passes.e_step, TEST_GAIN, plan.accelerate)
        more, _ = search(larger, field, em, field.pooled * (1 / field.weight), plan)
        return max(more.point.log_likelihood - fewer.log_likelihood, 0.0)

    return float(p_values(gain, replicates.run(sample, simulated_gain)))
