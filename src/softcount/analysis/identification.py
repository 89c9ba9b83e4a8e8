"""How many of a model's parameters any amount of data like this could tell apart."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from softcount.analysis.refits import NetworkSample, RowSample, Sample
from softcount.arrays import Floats
from softcount.families.categorical.multinomial import Multinomial
from softcount.families.product import Statistics
from softcount.families.statistics import Sums
from softcount.models.mixture import MixtureModel
from softcount.models.network.model import NetworkModel
from softcount.tables.columns import used
from softcount.tables.encoding import Rows, blank

MOST_PARAMETERS = 300  # for the rank; larger models are only counted
MEMORY = 1 << 30


def n_identified(fitted: Any, has_labels: bool = False) -> int:
    """At most the numbers in the data; with hidden states behind categories, the model's rank."""
    model, record, size = fitted.model, fitted.record, fitted.model.n_parameters()
    hidden = model.graph.named(model.graph.hidden) if isinstance(model, NetworkModel) else []
    shown = [column for column in used(fitted.columns) if column.name not in hidden]
    if has_labels or any(column.kind == "text" for column in shown):
        return int(size)
    numbers = max(record.weight, record.n_rows) * sum(max(len(c.levels) - 1, 1) for c in shown)
    most = int(min(size, numbers))
    is_latent = hidden or isinstance(model, MixtureModel)
    if not is_latent or any(column.kind != "category" for column in shown):
        return most
    cells = math.prod(len(column.levels) for column in shown)
    is_plain = all(not own.held and len(own.parameter_parts) == 1 for own in model.families)
    # A mixture with so many cells to spare has full rank.
    if is_plain and 0 < size <= MOST_PARAMETERS and (hidden or cells < 1000 * size):
        most = min(most, _rank(model, hidden))
    return min(most, cells - 1)


def _rank(model: Any, hidden: list[str]) -> int:
    """Of the log-likelihood's gradients on random tables, at random parameters."""
    random, size = np.random.default_rng(0), model.n_parameters()
    counts = tuple(
        Sums({own.statistic_parts[0]: 0.2 + random.random(_table(own).shape)})
        for own in model.families
    )
    plain = (replace(own, prior=None, conjugate=None, counted=None) for own in model.families)
    model = replace(model, families=tuple(plain)).m_step(Statistics(counts))
    values = [blank(group, 8 * size + 200) for group in model.groups]
    for group, codes in zip(model.groups, values, strict=True):
        for place, column in enumerate(group):
            if column.name not in hidden:
                codes[:, place] = 1 + random.integers(len(column.levels), size=len(codes))
    rows = Rows(tuple(values), np.ones(8 * size + 200))
    sample: Sample = NetworkSample(model, rows, MEMORY) if hidden else RowSample(model, rows)
    gradients = []
    for _ in range(size + 5):
        statistics, _ = sample.passes(random.random(len(sample.weights))).e_step(model)
        gradients.append(np.hstack(list(map(_gradient, model.families, statistics.parts))))
    sizes = np.linalg.svd(gradients, compute_uv=False)
    return int((sizes > 1e-12 * max(sizes[0], 1)).sum())


def _table(family: Any) -> Floats:
    return np.asarray(family.parameters[family.parameter_parts[0]])


def _gradient(family: Any, statistics: Sums) -> Floats:
    """With respect to the logits: the counts, less those that the probabilities expect."""
    counts = statistics[family.statistic_parts[0]]
    totals = family.totals(counts) if isinstance(family, Multinomial) else counts.sum()
    return np.asarray((counts - _table(family) * totals).ravel())
