"""Many short starts, of which the best are finished. On a subsample when the data are large."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from softcount.arrays import Flags
from softcount.families.product import Product, Statistics
from softcount.learning.em import EM, Run
from softcount.learning.passes import Passes
from softcount.learning.plan import FitSettings
from softcount.learning.stacks import by_state, repeated, repeated_statistics, shared_out
from softcount.threads import SERIAL

Item = TypeVar("Item")
Model = TypeVar("Model", bound=Product)

ROUND = 40  # starts in a round; the best fifth of them are finished
FEWEST_FINALISTS = 8
SHORT_STEPS = (12, 50, 100)  # in each round
SAME_OPTIMUM = 1e-6  # per unit of weight
ROUGH_TOL = 1e-8  # enough to compare finalists, where passes are dear
# On a sample, finer differences than these are lost in the noise of sampling.
SAMPLE_TOL, SAME_ON_SAMPLE = 1e-6, 1e-4
CHEAP_PASS = 400_000  # cells × states; below this, more rounds of starts are affordable
# Starts take turns: (careful k-means?, share of the pooled statistics blended in). Some blur is
# needed, as EM cannot undo a count of zero, and much of it suits classes that overlap.
STYLES = ((True, 0.01), (False, 0.6), (False, 0.3))


class InitializationSample(NamedTuple):
    """The rows that starts compete on."""

    passes: Passes
    # The statistics of guessed states for a stack: a generator for each model, and careful or not.
    guess: Callable[[Any, Sequence[np.random.Generator], Flags], Statistics]
    pooled: Statistics  # the same in every state
    weight: float
    work: int  # of one pass, in cells × states
    is_sample: bool
    stack_size: int = 1


class StartCounts(NamedTuple):
    tried: int = 1
    finished: int = 1
    at_best: int = 1


class Ranked(NamedTuple):
    """A run, and what it is sorted by: lower is better."""

    rejected: bool
    loss: float
    run: Run[Any]


def _ranked(run: Run[Any], plan: FitSettings) -> Ranked:
    """A collapsed state is credited only with a typical width.

    Under maximum likelihood it is no estimate at all, so such runs come last.
    """
    pairs = zip(run.point.model.families, run.point.statistics.parts, strict=True)
    degenerate_log_likelihood = sum(
        family.degenerate_log_likelihood(own).sum() for family, own in pairs
    )
    return Ranked(
        bool(degenerate_log_likelihood and not plan.rule.pseudo_rows),
        degenerate_log_likelihood - run.point.objective,
        run,
    )


def _place(ranked: Ranked) -> tuple[bool, float]:
    return ranked.rejected, ranked.loss


def search(
    model: Model,
    field: InitializationSample,
    em: EM[Model],
    unit_row: Statistics,
    plan: FitSettings,
) -> tuple[Run[Model], StartCounts]:
    """The best start, finished. See `best_start`."""
    best, tally = best_start(model, field, em, unit_row, plan)
    return em.advance([best], plan.max_iter)[0], tally


def best_start(
    model: Model,
    field: InitializationSample,
    em: EM[Model],
    unit_row: Statistics,
    plan: FitSettings,
) -> tuple[Run[Model], StartCounts]:
    """`model` has its prior, its held parameters, and otherwise the pooled estimates.

    `em` runs on all the rows, and `unit_row` is their pooled statistics per unit of weight.
    """
    contest = MultiStart(model, field, plan)
    runs, tally = contest.optima()
    if field.is_sample:
        trace = unit_row * (1e-6 * field.weight)  # keeps levels that the sample lacks possible
        begun = [em.begin(r.point.model.m_step(r.point.statistics + trace)) for r in runs[:3]]
        best = min((_ranked(run, plan) for run in begun), key=_place).run
    else:
        is_final = contest.em.least_gain <= em.least_gain * (1 + 1e-9)
        best = runs[0] if is_final else replace(runs[0], converged=False)
    return best, tally


class MultiStart:
    """Starts on one field, in stacks. Each stack runs on one thread, and threads share them out."""

    def __init__(self, model: Product, field: InitializationSample, plan: FitSettings) -> None:
        self.model, self.field, self.plan = model, field, plan
        self.is_cheap = field.work < CHEAP_PASS
        tol = max(plan.tol, 0 if self.is_cheap or not plan.tol else ROUGH_TOL)
        tol = max(tol, SAMPLE_TOL) if field.is_sample and plan.tol else tol
        e_step = field.passes.on(SERIAL).e_step
        self.em = EM(e_step, tol * field.weight, plan.accelerate, stop=plan.watch.stop)

    def optima(self) -> tuple[list[Run[Any]], StartCounts]:
        """One finished run per distinct optimum, best first.

        By default, where passes are cheap, further rounds of longer starts follow unless nearly
        all the finalists agree.
        """
        size, tried, finished = self.plan.n_init or ROUND, 0, list[Ranked]()
        for steps in SHORT_STEPS:
            seeds = list(enumerate(self.plan.random.spawn(size)))
            most = max(FEWEST_FINALISTS, size // 5)
            leaders = self._best("Short starts", partial(self._short, steps), seeds, most)
            finished += self._best("Finishing", self._finish, leaders, len(leaders))
            finished.sort(key=_place)
            tried += size
            at_best = 1 + sum(self._alike(finished[0], other) for other in finished[1:])
            is_done = self.plan.n_init or not self.is_cheap or self.em.stop.is_set()
            if is_done or at_best >= len(leaders) - 1:
                break
        runs = [
            own.run
            for at, own in enumerate(finished)
            if not at or not self._alike(finished[at - 1], own)
        ]
        return runs, StartCounts(tried, len(finished), at_best)

    def _alike(self, one: Ranked, other: Ranked) -> bool:
        near = (SAME_ON_SAMPLE if self.field.is_sample else SAME_OPTIMUM) * self.field.weight
        return bool(one.loss == other.loss or abs(one.loss - other.loss) <= near)

    def _short(
        self, steps: int, seeds: Sequence[tuple[int, np.random.Generator]]
    ) -> list[Run[Any]]:
        turns, randoms = zip(*seeds, strict=True)
        careful, blurs = zip(*(STYLES[turn % len(STYLES)] for turn in turns), strict=True)
        stack = repeated(self.model, len(seeds))
        pooled = repeated_statistics(self.model, self.field.pooled, len(seeds))
        guessed, blur = self.field.guess(stack, randoms, np.array(careful)), by_state(stack, blurs)
        first = stack.m_step(guessed * (1 - blur) + pooled * blur)
        return self.em.runs_from(first, min(steps, self.plan.max_iter))

    def _finish(self, leaders: Sequence[Ranked]) -> list[Run[Any]]:
        return self.em.advance([own.run for own in leaders], self.plan.max_iter)

    def _best(
        self,
        stage: str,
        work: Callable[[Sequence[Item]], list[Run[Any]]],
        items: Sequence[Item],
        most: int,
    ) -> list[Ranked]:
        stacks, threads = shared_out(
            items, self.field.stack_size, self.field.work, self.field.passes.threads
        )
        kept, done = list[Ranked](), 0
        for runs in threads.map(work, stacks):
            for run in runs:  # ranking can only lower a run, so most need none
                if len(kept) < most or (False, -run.point.objective) < _place(kept[-1]):
                    kept = sorted([*kept, _ranked(run, self.plan)], key=_place)[:most]
            done += len(runs)
            if self.plan.report:
                self.plan.report(stage, done, len(items))
        return kept
