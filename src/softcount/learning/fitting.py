"""From encoded rows to a fitted model: the prior, the start, and EM."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from softcount.arrays import Integers, Values
from softcount.errors import SoftcountError
from softcount.families.product import Statistics
from softcount.learning.concluding import concluded
from softcount.learning.em import EM, Run
from softcount.learning.fewer_rows import subsample_size
from softcount.learning.overview import fingerprint, scale_sample
from softcount.learning.passes import PartPasses, Passes, pairwise_sum
from softcount.learning.past import Past, e_step_with
from softcount.learning.plan import FitSettings
from softcount.learning.points import Point, point_at
from softcount.learning.starts import InitializationSample, StartCounts, best_start
from softcount.models.states import StateModel, state_weights
from softcount.tables.encoding import Rows
from softcount.tables.encoding import blank as empty_cells
from softcount.tables.parts.base import Parts, Whole
from softcount.threads import SERIAL, Threads, one_blas_thread

Model = TypeVar("Model", bound=StateModel)
Taken = TypeVar("Taken", bound=StateModel, contravariant=True)


class Source(Protocol[Taken]):
    """The rows of one part of a fit, laid out as the model's states need them."""

    rows: Rows
    passes: Passes

    @property
    def identity(self) -> Rows:
        """What a checkpoint must find unchanged."""

    def count(self, model: Taken, labels: Integers | None) -> Statistics:
        """Hard counts of the labelled rows. With no labels at all, of all rows as one state."""

    def field(self, model: Taken, plan: FitSettings) -> InitializationSample: ...

    def sample(self, model: Taken, size: int, share: float, random: np.random.Generator) -> Any:
        """This part's `share` of a sample of about `size` rows. A `size` of 0 takes them all."""

    @classmethod
    def of_samples(cls, model: Taken, samples: Sequence[Any], threads: Threads) -> Self: ...

    def log_likelihood(self, model: Taken) -> float: ...

    def first_impossible(self, model: Taken) -> str | None:
        """The name of the first row that the model rules out."""


class Census(NamedTuple):
    n_rows: int
    n_cells: int
    weight: float
    labelled_parts: int
    unknown: float  # the weight of rows without a label

    @classmethod
    def of(cls, source: Source[Any]) -> "Census":
        rows = source.rows
        weight, cells = float(rows.weights.sum()), sum(own.size for own in rows.values)
        if rows.labels is None:
            return cls(len(rows), cells, weight, 0, weight)
        return cls(len(rows), cells, weight, 1, float(rows.weights[rows.labels < 0].sum()))


def learn(
    blank: Model,
    sources: Parts[Source[Model]],
    plan: FitSettings,
    past: Past | None,
    threads: Threads,
) -> tuple[Run[Model], StartCounts]:
    """Either every part has labels, be they all unknown, or none has."""
    census = Census(*sources.total(Census.of, pairwise_sum))
    with one_blas_thread(), plan.watch.listening():
        run, tally = _learn(blank, sources, census, plan, past, threads)
    if run.point.log_likelihood == -np.inf:
        model = run.point.model
        row = next(filter(None, sources.gather(lambda own: own.first_impossible(model))), "a row")
        raise SoftcountError(
            f"The given parameters make {row} impossible. Give its values, and its label if it "
            "has one, a probability above 0."
        )
    has_identity = plan.start or plan.fixed or past or census.labelled_parts
    run = _largest_first(run) if blank.is_symmetric and not has_identity else run
    return replace(run, point=concluded(run.point, partial(_log_likelihood, sources), past)), tally


def _log_likelihood(sources: Parts[Source[Model]], model: Model) -> float:
    return sources.total(lambda own: own.log_likelihood(model))


def _learn(
    blank: Model,
    sources: Parts[Source[Model]],
    census: Census,
    plan: FitSettings,
    past: Past | None,
    threads: Threads,
) -> tuple[Run[Model], StartCounts]:
    def count(model: Model, by_label: bool) -> Statistics:
        return sources.total(lambda own: own.count(model, own.rows.labels if by_label else None))

    has_labels = bool(census.labelled_parts)
    all_known = has_labels and not census.unknown
    just_count = all_known and blank.counts_exactly and not plan.start
    counts = count(blank, all_known)
    pooled, known = blank.pool(counts), counts if all_known else None
    if past:
        pooled += blank.pool(past.statistics)
        known = counts + past.statistics if just_count else past.statistics
    values = _no_cells(blank) if known else scale_sample(sources.map(lambda own: own.rows)).values
    model = _first_model(blank, plan, pooled, known, values, threads)

    if just_count:  # EM would begin at the counts, and its one step would stay there
        model = model.m_step(known)  # type: ignore[arg-type]
        log_likelihood = _log_likelihood(sources, model)
        log_likelihood += past.log_likelihood(model) if past else 0.0
        point = point_at(model, known, log_likelihood)
        return Run(point, (point.objective,) * 2, converged=True), StartCounts()
    weight = float(state_weights(pooled).sum())
    e_step = partial(e_step_with, past, PartPasses(sources.map(lambda own: own.passes)))
    em: EM[Model] = EM(e_step, plan.tol * weight, plan.accelerate, plan.report, plan.watch.stop)

    def first() -> tuple[Run[Model], StartCounts]:
        if plan.n_init != 0 and model.n_states > 1 and not (plan.start or past or all_known):
            field = _field(model, sources, census, plan, threads)
            return best_start(model, field, em, pooled * (1 / weight), plan)
        if plan.start or not (past or has_labels):
            return em.begin(model), StartCounts()
        # Begin at what is known. A trace of the pooled statistics keeps every row possible.
        begun = pooled * (0.01 * min(weight, 1) / weight)
        begun = begun + count(model, True) if has_labels else begun
        return em.begin(model.m_step(begun + past.statistics if past else begun)), StartCounts()

    checkpoint = plan.watch.checkpoint(
        lambda: (blank.groups, fingerprint(sources.map(lambda own: own.identity)))
    )
    return em.finish(first, plan.max_iter, checkpoint)


def _field(
    model: Model, sources: Parts[Source[Model]], census: Census, plan: FitSettings, threads: Threads
) -> InitializationSample:
    """Starts compete in this process, on rows that the parts send."""
    if isinstance(sources, Whole):
        whole: Source[Model] = sources.part
        return whole.field(model, plan)
    cells = max(census.n_cells // census.n_rows, 1)
    size = subsample_size(cells, model.n_parameters(), model.n_states)
    size, weight = size * (census.n_rows > 2 * size), census.weight

    def draw(source: Source[Model], seed: int) -> tuple[type[Source[Model]], Any]:
        share, random = source.rows.weights.sum() / weight, np.random.default_rng(seed)
        return type(source), source.sample(model, size, float(share), random)

    seeds = plan.random.integers(2**63, size=len(sources)) if size else [0] * len(sources)
    kinds, samples = zip(*sources.map(draw, seeds).gather(lambda own: own), strict=True)
    field: InitializationSample = kinds[0].of_samples(model, samples, threads).field(model, plan)
    return field._replace(is_sample=field.is_sample or bool(size))


def _no_cells(blank: StateModel) -> list[Values]:
    return [empty_cells(group, 1) for group in blank.groups]


def _first_model(
    blank: Model,
    plan: FitSettings,
    pooled: Statistics,
    known: Statistics | None,
    values: Sequence[Values],
    threads: Threads,
) -> Model:
    """With its prior, what the user gave, and otherwise the pooled estimates."""
    model = blank.with_prior(plan.rule, pooled).with_scale(pooled, known, values, threads)
    model = model.m_step(pooled)
    if plan.start:
        model = model.with_entries(plan.start)
    return model.with_entries(plan.fixed, hold=True) if plan.fixed else model


def from_past(blank: Model, plan: FitSettings, past: Past) -> Point[Model]:
    """The best model for rows that are known only by their statistics."""
    known, no_cells = past.statistics, _no_cells(blank)
    model = _first_model(blank, plan, blank.pool(known), known, no_cells, SERIAL).m_step(known)
    return concluded(point_at(model, known, past.log_likelihood(model)), None, past)


def _largest_first(run: Run[Model]) -> Run[Model]:
    point = run.point
    order = np.argsort(-point.model.shares_given(point.statistics), kind="stable")
    point = point._replace(
        model=point.model.reordered(order), statistics=point.statistics.reordered(order)
    )
    return Run(point, run.history, run.converged)
