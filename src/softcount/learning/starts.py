"""Multi-start: many short runs, of which the best are finished. Large data are subsampled."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from softcount.families.product import Statistics
from softcount.learning import stacks
from softcount.learning.em import EM, LoopState, Run
from softcount.learning.settings import FitSettings
from softcount.models.source import InitializationSample, ModelType
from softcount.threads import SERIAL

Item = TypeVar("Item")

ROUND = 40  # starts in a round; the best fifth of them are finished
FEWEST_FINALISTS = 8
SHORT_STEPS = (12, 50, 100)  # in each round
SAME_OPTIMUM = 1e-6  # per unit of weight
ROUGH_TOL = 1e-8  # enough to compare finalists, where passes are dear
# On a subsample, finer differences than these are lost in the noise of sampling.
SUBSAMPLE_TOL, SAME_ON_SUBSAMPLE = 1e-6, 1e-4
CHEAP_PASS = 400_000  # cells × states; below this, more rounds of starts are affordable
# Starts take turns: (careful k-means?, fraction of the pooled statistics blended in). Some blend
# is needed, as EM cannot undo a count of zero, and much of it suits classes that overlap.
STYLES = ((True, 0.01), (False, 0.6), (False, 0.3))


class StartCounts(NamedTuple):
    tried: int = 1
    finished: int = 1
    at_best: int = 1


@dataclass(frozen=True, order=True)
class RankedRun(Generic[ModelType]):
    """The better of two is the lesser."""

    is_rejected: bool
    loss: float
    run: Run[ModelType] = field(compare=False)


def _ranked(run: Run[ModelType], settings: FitSettings) -> RankedRun[ModelType]:
    """Credit a collapsed state only with a typical width.

    Under maximum likelihood it is no estimate at all, so such runs come last.
    """
    model, statistics, _, objective = run.point
    if math.isnan(objective):
        return RankedRun(True, math.inf, run)
    pairs = zip(model.families, statistics.parts, strict=True)
    unearned = sum(family.degenerate_log_likelihood(sums).sum() for family, sums in pairs)
    return RankedRun(bool(unearned and not settings.rule.pseudo_rows), unearned - objective, run)


class MultiStart(Generic[ModelType]):
    """Starts on one sample, in stacks. Each stack runs on one thread.

    The model has its prior, its fixed parameters, and otherwise the pooled estimates.
    """

    def __init__(
        self, model: ModelType, sample: InitializationSample, settings: FitSettings
    ) -> None:
        self.model, self.sample, self.settings = model, sample, settings
        self.is_cheap = sample.work < CHEAP_PASS
        self.stack_size = 1
        if sample.takes_stacks:
            self.stack_size = stacks.stack_size(model, sample.n_rows, sample.work)
        tol = settings.tol
        if tol and not self.is_cheap:
            tol = max(tol, ROUGH_TOL)
        if tol and sample.is_subsample:
            tol = max(tol, SUBSAMPLE_TOL)
        e_step = sample.passes.on(SERIAL).e_step
        self.em: EM[ModelType] = EM(
            e_step, tol * sample.weight, settings.accelerate, stop=settings.watch.stop
        )

    def best(
        self, em: EM[ModelType], mean_row: Statistics
    ) -> tuple[LoopState[ModelType], StartCounts]:
        """Let starts compete on the sample, and give the best for `em` to go on with.

        `em` runs on all the rows, and `mean_row` is their pooled statistics per unit of weight.
        By default, where passes are cheap, further rounds of longer starts follow unless nearly
        all the finalists agree.
        """
        n_starts, n_tried = self.settings.n_init or ROUND, 0
        n_finalists = max(FEWEST_FINALISTS, n_starts // 5)
        finished: list[RankedRun[ModelType]] = []
        for n_steps in SHORT_STEPS:
            seeds = list(enumerate(self.settings.random.spawn(n_starts)))
            finalists = self._best_runs(
                "Short starts", partial(self._short, n_steps), seeds, n_finalists
            )
            finished += self._best_runs("Finishing", self._finish, finalists, len(finalists))
            finished.sort()
            n_tried += n_starts
            n_at_best = 1 + sum(self._are_alike(finished[0], other) for other in finished[1:])
            is_last = self.settings.n_init or not self.is_cheap or self.em.stop.is_set()
            if is_last or n_at_best >= len(finalists) - 1:
                break
        winner = self._on_all_rows(finished, em, mean_row)
        return LoopState.of([winner]), StartCounts(n_tried, len(finished), n_at_best)

    def _on_all_rows(
        self, finished: Sequence[RankedRun[ModelType]], em: EM[ModelType], mean_row: Statistics
    ) -> Run[ModelType]:
        """Choose among the finished runs. After a subsample, all the rows judge the best optima."""
        best = finished[0].run
        if not self.sample.is_subsample:
            is_final = self.em.least_gain <= em.least_gain * (1 + 1e-9)
            return best if is_final else replace(best, converged=False)
        others = [
            worse.run for better, worse in pairwise(finished) if not self._are_alike(better, worse)
        ]
        trace = mean_row * (1e-6 * self.sample.weight)  # keeps possible the levels that it lacks
        candidates = []
        for run in best, *others[:2]:
            point = em.first_step(run.point.model, run.point.statistics + trace)
            candidates.append(_ranked(Run(point, (point.objective,)), self.settings))
        return min(candidates).run

    def _are_alike(self, one: RankedRun[ModelType], other: RankedRun[ModelType]) -> bool:
        tolerance = SAME_ON_SUBSAMPLE if self.sample.is_subsample else SAME_OPTIMUM
        if one.loss == other.loss:  # as infinite ones can be
            return True
        return bool(abs(one.loss - other.loss) <= tolerance * self.sample.weight)

    def _short(
        self, n_steps: int, seeds: Sequence[tuple[int, np.random.Generator]]
    ) -> list[Run[ModelType]]:
        turns, randoms = zip(*seeds, strict=True)
        careful, blends = zip(*(STYLES[turn % len(STYLES)] for turn in turns), strict=True)
        stack = stacks.repeated(self.model, len(seeds))
        pooled = stacks.repeated_statistics(self.model, self.sample.pooled, len(seeds))
        guess = self.sample.guess(stack, randoms, np.array(careful))
        blend = stacks.by_state(stack, blends)
        point = self.em.first_step(stack, guess * (1 - blend) + pooled * blend)
        return self.em.iterate(LoopState.at(point), min(n_steps, self.settings.max_iter))

    def _finish(self, finalists: Sequence[RankedRun[ModelType]]) -> list[Run[ModelType]]:
        state = LoopState.of([ranked.run for ranked in finalists])
        return self.em.iterate(state, self.settings.max_iter)

    def _best_runs(
        self,
        stage: str,
        work: Callable[[Sequence[Item]], list[Run[ModelType]]],
        items: Sequence[Item],
        most: int,
    ) -> list[RankedRun[ModelType]]:
        """Make a run of each item, a stack at a time, and keep the `most` best."""
        shared, threads = stacks.shared_out(
            items, self.stack_size, self.sample.work, self.sample.passes.threads
        )
        kept: list[RankedRun[ModelType]] = []
        done = 0
        for runs in threads.map(work, shared):
            for run in runs:  # ranking can only lower a run, so most need none
                if len(kept) < most or RankedRun(False, -run.point.objective, run) < kept[-1]:
                    bisect.insort(kept, _ranked(run, self.settings))
                    del kept[most:]
            done += len(runs)
            if self.settings.report:
                self.settings.report(stage, done, len(items))
        return kept
