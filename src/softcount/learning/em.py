"""The EM loop. It knows only `e_step`, `m_step` and that statistics add.

The runs of a stack go through it in step, each by the path that it would take alone.
"""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from softcount.arrays import Totals
from softcount.learning.checkpoints import Checkpoint
from softcount.learning.points import Model, Point, point_at
from softcount.learning.stacks import by_state, either, picked, stacked


@runtime_checkable
class Bold(Protocol):
    """A learner whose M-step can overshoot, as Newton's does. Its last safer step cannot."""

    def damped_steps(self, statistics: Any) -> Iterable[Any]: ...


ROUNDING = 1e-13  # of the objective

Note = TypeVar("Note")
Report = Callable[[str, int, int | None], None]  # the stage, how much of it is done, out of what
EStep = Callable[[Model], tuple[Any, Totals]]  # a pass: statistics and log-likelihood


@dataclass(frozen=True)
class Run(Generic[Model]):
    point: Point[Model]
    history: tuple[float, ...]  # the objective at the start and after each step
    converged: bool = False


@dataclass
class RunState:
    """One run's way so far."""

    history: list[float]
    converged: bool = False
    reach: float = 4.0  # the longest stride to try

    def stepped(self, objective: float, least_gain: float) -> bool:
        """Note a plain step. It is not taken if it ends the run by a loss, which is rounding."""
        gain = objective - self.history[-1]
        self.converged = least_gain > 0 and not gain >= least_gain
        stays = self.converged and gain < 0
        self.history.append(self.history[-1] if stays else objective)
        return not stays

    def leapt(self, objective: float, stride: float) -> bool:
        """Note a leap, which is taken unless it loses."""
        if is_taken := stride > 1 and objective >= self.history[-1]:
            self.history.append(objective)
            self.reach *= 4 if stride == self.reach else 1
        elif stride > 1:
            self.reach = max(stride / 4, 2.0)
        return is_taken


class Stage(NamedTuple, Generic[Model]):
    """All that the loop remembers between two steps."""

    recent: list[Point[Model]]
    courses: list[RunState]

    @classmethod
    def of(cls, runs: Sequence[Run[Model]]) -> "Stage[Model]":
        courses = [RunState(list(run.history), run.converged) for run in runs]
        return cls([stacked([run.point for run in runs])], courses)


@dataclass(frozen=True)
class EM(Generic[Model]):
    e_step: EStep[Model]
    least_gain: float  # a plain step that gains less ends the run; 0 never does
    accelerate: bool
    report: Report | None = None
    stop: threading.Event = field(default_factory=threading.Event)  # ends a run after its step
    # The pass for some of a stack's models, where each has rows of its own.
    e_step_among: Callable[[list[int]], EStep[Model]] | None = None

    def at(self, model: Model) -> Point[Model]:
        return point_at(model, *self.e_step(model))

    def begin(self, model: Model) -> Run[Model]:
        point = self.at(model)
        return Run(point, (point.objective,))

    def step(self, point: Point[Model]) -> Point[Model]:
        model, least = point.model, point.objective - ROUNDING * abs(point.objective)
        result = self.at(model.m_step(point.statistics))
        if not np.all(result.objective >= least) and isinstance(model, Bold):
            for safer in model.damped_steps(point.statistics):
                if (result := self.at(safer)).objective >= least:
                    break
        return result

    def runs_from(self, stack: Model, max_iter: int) -> list[Run[Model]]:
        """One for each of its models, until it converges or has taken `max_iter` steps."""
        point = self.at(stack)
        return self._go_on(
            Stage([point], [RunState([own]) for own in point.objectives()]), max_iter
        )

    def advance(self, runs: Sequence[Run[Model]], max_iter: int) -> list[Run[Model]]:
        """Go on, as one stack, until each converges or has taken `max_iter` steps in all."""
        return self._go_on(Stage.of(runs), max_iter)

    def finish(
        self,
        first: Callable[[], tuple[Run[Model], Note]],
        max_iter: int,
        checkpoint: Checkpoint | None,
    ) -> tuple[Run[Model], Note]:
        """Advance the saved run, or else the `first`. A note on how it was found goes with it."""
        if checkpoint and (saved := checkpoint.read()):
            stage, note = saved
            if len(stage.courses[0].history) - 1 > max_iter:
                raise checkpoint.refusal(f"has taken more steps than max_iter={max_iter}")
        else:
            run, note = first()
            if self.stop.is_set():  # a start that was cut short is none to resume from
                return Run(run.point, run.history), note
            if run.point.log_likelihood == -math.inf:
                return run, note
            stage = Stage.of([run])
        keep = (lambda now, last: checkpoint.write((now, note), last)) if checkpoint else None
        return self._go_on(stage, max_iter, keep)[0], note

    def _go_on(
        self,
        stage: Stage[Model],
        max_iter: int,
        keep: Callable[[Stage[Model], bool], None] | None = None,
    ) -> list[Run[Model]]:
        em, going, ended = self, list(range(len(stage.courses))), {}
        while True:
            (recent, courses), stops = stage, self.stop.is_set()
            is_last = [stops or own.converged or len(own.history) > max_iter for own in courses]
            if keep:
                keep(stage, all(is_last))
            if any(is_last):
                for at, own in enumerate(courses):
                    if is_last[at]:
                        point = picked(recent[-1], [at])
                        ended[going[at]] = Run(point, tuple(own.history), own.converged)
                if not (rest := [at for at, last in enumerate(is_last) if not last]):
                    return [ended[run] for run in sorted(ended)]
                stage = Stage([picked(own, rest) for own in recent], [courses[at] for at in rest])
                going = [going[at] for at in rest]
                em = replace(em, e_step=em.e_step_among(going)) if em.e_step_among else em
            stage = em._leap(stage) if len(stage.recent) == 3 else em._walk(stage)

    def _walk(self, stage: Stage[Model]) -> Stage[Model]:
        recent, courses = stage
        point = self.step(recent[-1])
        pairs = zip(courses, point.objectives(), strict=True)
        point = either([own.stepped(new, self.least_gain) for own, new in pairs], point, recent[-1])
        if self.report:
            self.report("EM steps", len(courses[0].history) - 1, None)
        return Stage([*recent, point] if self.accelerate else [point], courses)

    def _leap(self, stage: Stage[Model]) -> Stage[Model]:
        """SQUAREM on the statistics, then one plain step to settle.

        With r = s₁ - s₀ and v = s₂ - 2s₁ + s₀, the leap is to s₀ + 2·stride·r + stride²·v.
        """
        recent, courses = stage
        strides = [min(_stride(*own.history[-3:]), own.reach) for own in courses]
        if max(strides) <= 1:
            return Stage(recent[-1:], courses)
        model: Any = recent[-1].model
        stride, (first, second, third) = by_state(model, strides), (p.statistics for p in recent)
        ahead = (
            first * (stride - 1) ** 2 + third * stride**2 + second * (-2 * stride * (stride - 1))
        )
        landed = self.at(model.m_step(ahead.kept_near(third)))
        sound = [math.isfinite(own) for own in landed.objectives()]
        settled = self.step(landed) if any(sound) else landed
        results = zip(courses, sound, settled.objectives(), strides, strict=True)
        taken = [own.leapt(new if ok else math.nan, size) for own, ok, new, size in results]
        return Stage([either(taken, settled, recent[-1])], courses)


def _stride(first: float, second: float, third: float) -> float:
    """1 / (1 - rate of convergence). Gains shrink by the rate squared, and have no units.

    Rounded to a power of √2, so that rounding noise in the objective seldom alters the path.
    """
    if not (math.isfinite(first) and first < second < third):
        return 1.0
    rate = math.sqrt((third - second) / (second - first))
    return math.inf if rate >= 1 else 2 ** (round(-2 * math.log2(1 - rate)) / 2)
