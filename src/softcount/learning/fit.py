"""The one driver around EM: the prior, the starts, the loop, the conclusion and the record."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from softcount.errors import Interrupted, SoftcountError, counted, listing, notice
from softcount.families.product import Statistics
from softcount.learning.checkpoints import Watch, fingerprint
from softcount.learning.em import EM, LoopState, Point, Run
from softcount.learning.passes import PartPasses, Past, RowCounts
from softcount.learning.settings import FitSettings
from softcount.learning.starts import MultiStart, StartCounts
from softcount.models.base import Model
from softcount.models.fit import ProductFit, Record
from softcount.models.source import Initialization, ModelType, Source, Specification
from softcount.tables.parts.base import Parts
from softcount.threads import Threads, one_blas_thread

Layout = TypeVar("Layout", bound=ProductFit)


class Outcome(NamedTuple, Generic[ModelType]):
    model: ModelType
    statistics: Statistics
    record: Record
    stalled: bool = False  # as in `Run`

    def within(self, layout: Layout) -> Layout:
        """Make the fit that has this outcome, and the columns and labels of the layout."""
        return replace(layout, model=self.model, statistics=self.statistics, record=self.record)


def fit(
    specification: Specification[ModelType],
    sources: Parts[Source[ModelType]],
    settings: FitSettings,
    threads: Threads,
    counts: RowCounts,
    past: Past | None = None,
) -> Outcome[ModelType]:
    """Fit a model to the rows of the sources, and to those of the `past`."""
    # A fit of no steps has none to cut short, and so leaves Ctrl-C to end the work that asked.
    listening = settings.watch.listening() if settings.max_iter else nullcontext()
    with one_blas_thread(), listening:
        earlier = past.statistics if past else None
        initial = specification.initialize(sources, settings, earlier, threads)
        passes = PartPasses(initial.passes, past)
        run, starts = _in_closed_form(initial, passes), StartCounts()
        if run is None:
            least_gain, watch = settings.tol * initial.weight, settings.watch
            em: EM[ModelType] = EM(
                passes.e_step, least_gain, settings.accelerate, settings.report, watch.stop
            )
            checkpoint = watch.checkpoint(partial(_identity, initial.model, sources))
            saved = checkpoint.read() if checkpoint else None
            if saved:
                state, starts = saved
            elif initial.draw_sample:
                sample = initial.draw_sample(settings.random)
                mean_row = initial.pooled * (1 / initial.weight)
                state, starts = MultiStart(initial.model, sample, settings).best(em, mean_row)
            elif initial.guess:
                state = LoopState.at(em.first_step(initial.model, initial.guess))
            else:
                state = LoopState.at(em.at(initial.model))
            run = em.finish(state, settings.max_iter, checkpoint, starts)
    point = run.point
    if point.log_likelihood == -math.inf:
        raise _impossible(point.model, sources)
    if initial.state_order:
        order = initial.state_order(point.model, point.statistics)
        model, statistics = point.model.reordered(order), point.statistics.reordered(order)
        point = point._replace(model=model, statistics=statistics)
    run = replace(run, point=_concluded(point, passes.log_likelihood))
    return _outcome(run, starts, counts + past.counts if past else counts)


def merge(
    specification: Specification[ModelType], settings: FitSettings, past: Past
) -> Outcome[ModelType]:
    """Fit a model to the rows of earlier fits, which are known only by their statistics.

    The log-likelihood is -inf if the fixed parameters rule out some of the rows.
    """
    model = specification.estimate_from(past.statistics, settings)
    if _is_fixed_point(model, past.statistics):
        run = _counted_run(Point.of(model, *past.e_step(model)))
    else:
        em: EM[ModelType] = EM(past.e_step, settings.tol * past.counts.weight, accelerate=False)
        (run,) = em.runs_from(model, settings.max_iter)
    point = _concluded(run.point, past.log_likelihood)
    run = replace(run, point=point, converged=run.converged and past.converged)
    return _outcome(run, StartCounts(), past.counts)


def _in_closed_form(
    initial: Initialization[ModelType], passes: PartPasses
) -> Run[ModelType] | None:
    """Where nothing is hidden, EM would begin at the counts, and its one step would stay there."""
    if not (initial.is_exact and initial.guess):
        return None
    model = initial.model.m_step(initial.guess)
    if not _is_fixed_point(model, initial.guess):
        return None
    return _counted_run(Point.of(model, initial.guess, passes.log_likelihood(model)))


def _is_fixed_point(model: Model, statistics: Statistics) -> bool:
    """Tell whether a further M-step leaves the emissions as they are, which Newton's may not."""
    pairs = zip(model.emissions, model.emission_statistics(statistics), strict=True)
    return all(
        np.allclose(values, family.parameters[part], rtol=1e-9, atol=0, equal_nan=True)
        for family, sums in pairs
        if family.is_iterative
        for part, values in family.m_step(sums).parameters.items()
    )


def _counted_run(point: Point[ModelType]) -> Run[ModelType]:
    return Run(point, (point.objective, point.objective), converged=True)


def _identity(model: ModelType, sources: Parts[Source[ModelType]]) -> object:
    return model.layout, fingerprint(sources.map(lambda source: source.identity))


def _impossible(model: ModelType, sources: Parts[Source[ModelType]]) -> SoftcountError:
    names = sources.gather(lambda source: source.first_impossible(model))
    return SoftcountError(model.impossible_message.format(next(filter(None, names), "a row")))


def _concluded(
    point: Point[ModelType], log_likelihood: Callable[[ModelType], float]
) -> Point[ModelType]:
    """Turn the last point of variational Bayes into the posterior that its bound belongs to.

    The log-likelihood becomes that at the posterior's mean. Any other point stays as it is.
    """
    if not point.model.keeps_posterior or point.log_likelihood == -math.inf:
        return point
    at_mean = point.model.at_mean(point.statistics)
    with one_blas_thread():
        total = log_likelihood(at_mean)
    return point._replace(model=at_mean.predictive(point.statistics), log_likelihood=total)


def _outcome(run: Run[ModelType], starts: StartCounts, counts: RowCounts) -> Outcome[ModelType]:
    model, statistics, log_likelihood, _ = run.point
    degeneracies = model.degeneracies(statistics, counts.weight / counts.n_rows)
    record = Record(
        n_rows=counts.n_rows,
        weight=counts.weight,
        empty_cells=dict(counts.empty_cells),
        log_likelihood=log_likelihood,
        history=run.history,
        converged=run.converged,
        starts_tried=starts.tried,
        starts_finished=starts.finished,
        starts_at_best=starts.at_best,
        collapsed=degeneracies.collapsed,
        emptied=degeneracies.emptied,
        labelled=tuple(sorted(counts.labels)),
    )
    return Outcome(model, statistics, record, run.stalled)


# Notices, which an estimator gives once it has stored the fit


def announce_end(outcome: Outcome[ModelType], settings: FitSettings) -> None:
    """Say why EM ended, if it did not converge."""
    record = outcome.record
    if record.converged or announce_interrupted(record, settings.watch):
        return
    if outcome.stalled:
        notice(
            f"EM stopped after {counted(len(record.history) - 1, 'step')}, and has not converged: "
            + _cause_of_stall(outcome.model)
        )
    elif settings.tol and settings.max_iter:
        steps = counted(settings.max_iter, "step")
        notice(f"EM did not converge in {steps}. Raise max_iter or tol.")


def announce_interrupted(record: Record, watch: Watch) -> bool:
    """Say so if Ctrl-C cut the fit short, and tell whether it did."""
    if record.converged or not watch.stop.is_set():
        return False
    message = (
        f"Interrupted after {counted(len(record.history) - 1, 'step')}. The model is the best "
        "so far, and has not converged."
    )
    if watch.path and watch.path.exists():
        message += " Run again to resume."
    notice(message, Interrupted)
    return True


def _cause_of_stall(model: Model) -> str:
    suspects = [family for family in model.families if family.can_overshoot]
    if not suspects:
        return "the next step has no finite likelihood. Consider estimate='map', or other kinds."
    columns = [column.name for family in suspects for column in family.columns]
    culprit = listing(columns) if columns else "the states' shares"
    return (
        f"the M-step for {culprit} lowers the likelihood, and no shorter step raises it. The model "
        "is the best so far. If the family is yours, check that its `estimate` and its "
        "`add_log_probability` agree. If it smooths its estimates on purpose, give it that prior "
        "in `with_prior`, or set can_overshoot = False."
    )
