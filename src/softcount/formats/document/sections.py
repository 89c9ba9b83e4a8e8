"""What each class of model adds to the common keys of a document, written and read."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from softcount.arrays import Floats
from softcount.families.columns import DEFAULT_KINDS
from softcount.families.gaussian.real import COVARIANCES
from softcount.families.kernel.smoothing import SHAPES
from softcount.families.priors import NormalInverseGamma
from softcount.families.roles import Roles
from softcount.formats.document import schema
from softcount.formats.document.common import (
    labels_in,
    present,
    record_in,
    record_out,
    require_distinct,
)
from softcount.formats.document.product import product_in, product_out
from softcount.formats.document.schema import Document, require
from softcount.formats.document.values import to_json, with_nulls
from softcount.models.density.fit import KernelDensityFit, NeighborDensityFit
from softcount.models.density.kernel import KernelModel
from softcount.models.density.neighbor import NeighborModel
from softcount.models.density.points import Points
from softcount.models.fit import Fit
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.mixture.fit import MixtureFit, NaiveBayesFit
from softcount.models.mixture.model import MixtureModel
from softcount.models.network.fit import NetworkFit
from softcount.models.network.graph import Graph
from softcount.models.network.model import NetworkModel
from softcount.models.regression.factors import Factors
from softcount.models.regression.fit import RegressionFit
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import Rule, Solution
from softcount.models.regression.terms import Terms
from softcount.models.states.fit import StateFit
from softcount.models.states.model import StateModel
from softcount.tables.columns import Column, used
from softcount.tables.kinds import Support
from softcount.tables.sequences import Timeline
from softcount.tables.times import Step

Columns = tuple[Column, ...]


class Section(NamedTuple):
    schema: type[schema.FitSchema]
    write: Callable[[Any], Document]  # from the model's fit
    read: Callable[[Any, Columns], Fit]  # from the checked document and its columns


# One state per row


def _states_out(fit: StateFit) -> Document:
    states = {"covariance": fit.covariance, "target": fit.target, "states": tuple(fit.states)}
    return states | product_out(fit)


def _state_fields(
    document: schema.StatesSchema,
    columns: Columns,
    blank: Callable[[Columns, int, str], StateModel],
) -> dict[str, Any]:
    """Read the fields of a `StateFit`, whose model has the layout that `blank` gives."""
    states, covariance = labels_in(document.states, "states"), document.covariance
    require(states, "It has no states.")
    require(covariance in COVARIANCES, f"The covariance {covariance!r} is unknown.")
    layout = blank(columns, len(states), covariance)
    model, statistics, record = product_in(document, layout, len(states))
    return {
        "model": model,
        "columns": columns,
        "named": document.named,
        "library": document.library,
        "statistics": statistics,
        "record": record,
        "covariance": covariance,
        "states": states,
        "target": document.target,
    }


def _mixture_in(document: schema.StatesSchema, columns: Columns) -> MixtureFit:
    return MixtureFit(**_state_fields(document, columns, MixtureModel.blank))


def _naive_bayes_in(document: schema.StatesSchema, columns: Columns) -> NaiveBayesFit:
    roles = Roles.of(columns)
    require(not roles.covariates, "It has covariates.")
    require(not roles.regress, "It has predictors.")
    return NaiveBayesFit(**_state_fields(document, columns, MixtureModel.blank))


def _hmm_out(fit: HMMFit) -> Document:
    timeline = fit.timeline
    return {
        "allowed": to_json(fit.model.chain.allowed),
        "sequence": timeline.sequence,
        "time": timeline.time,
        "step": timeline.step._asdict() if timeline.step else None,
        "fills": timeline.fills,
        **_states_out(fit),
    }


def _hmm_in(document: schema.HMMSchema, columns: Columns) -> HMMFit:
    require(not Roles.of(columns).covariates, "It has covariates.")
    allowed, size = None, len(document.states)
    if document.allowed is not None:
        rows = document.allowed
        is_sound = len(rows) == size and all(len(row) == size and any(row) for row in rows)
        require(is_sound, "`allowed` must be states by states, with a move from each.")
        allowed = np.array(rows)
    step = Step(**document.step.model_dump()) if document.step else None
    require(not step or step.is_sound, "The step must be a whole number of days or months.")
    keys = [name for name in (document.sequence, document.time) if name is not None]
    require_distinct([*keys, *(column.name for column in columns)], "Column names repeat.")
    fields = _state_fields(document, columns, partial(HiddenMarkovModel.blank, allowed=allowed))
    timeline = Timeline(document.sequence, document.time, step, document.fills)
    return HMMFit(**fields, timeline=timeline)


# Networks


def _network_out(fit: NetworkFit) -> Document:
    nodes = [_node_out(fit.graph, node) for node in fit.graph.listed]
    return {"nodes": nodes, **product_out(fit)}


def _node_out(graph: Graph, node: int) -> Document:
    parents, representative = graph.named(graph.parents[node]), graph.representatives[node]
    written = {"name": graph.names[node]} | present({"parents": parents})
    if node in graph.hidden:
        written["hidden"] = tuple(graph.nodes[node].levels)
    if representative != node:
        written["tied"] = graph.names[representative]
    return written


def _network_in(document: schema.NetworkSchema, columns: Columns) -> NetworkFit:
    blank = NetworkModel.blank(_graph_in(document.nodes, columns))
    model, statistics, record = product_in(document, blank, len(document.nodes))
    return NetworkFit(model, columns, document.named, document.library, statistics, record)


def _graph_in(nodes: Sequence[schema.NodeSchema], columns: Columns) -> Graph:
    observed = {column.name: column for column in used(columns)}
    require_distinct((node.name for node in nodes), "Node names repeat.")
    is_whole = {node.name for node in nodes if node.hidden is None} == set(observed)
    require(is_whole, "The nodes do not match the columns.")
    for column in observed.values():
        is_special = column.switch or column.is_matrix or column.constant
        require(not is_special, "A node's details do not suit a network.")
    hidden = {}
    for node in nodes:
        if node.hidden is not None:
            require(node.hidden, "A hidden node has no states.")
            states = labels_in(node.hidden, "hidden states")
            hidden[node.name] = Column(node.name, DEFAULT_KINDS[Support.LEVELS], states)
    return Graph.of(
        [hidden.get(node.name) or observed[node.name] for node in nodes],
        {node.name: node.parents for node in nodes},
        hidden,
        [(node.name, node.tied) for node in nodes if node.tied is not None],
    )


# Regressions

FACTOR_KEYS = {  # each triangular factor's key in a document
    "complete": "complete",
    "expected": "expected",
    "information": "telling",
    "without_target": "unanswered",
}


def _regression_out(fit: RegressionFit) -> Document:
    terms, solution, rule = fit.model.terms, fit.model.solution, fit.rule
    section = {
        "target": fit.target,
        "degree": terms.degree,
        "solver": fit.solver,
        "rule": rule._asdict() | {"prior": asdict(rule.prior) if rule.prior else None},
        "low": terms.low.tolist(),
        "high": terms.high.tolist(),
        "parameters": {
            "weights": solution.coefficients,
            "variance": to_json(solution.variance),
            "rank": to_json(solution.rank),
            "root": solution.covariance_root,
            "spread": to_json(solution.noise_scale),
            "freedom": to_json(solution.degrees_of_freedom),
            "aliased": to_json(solution.aliased),
            "log_evidence": to_json(solution.log_evidence),
        },
    }
    if fit.statistics:
        triangles: Document = {
            FACTOR_KEYS[part]: [row[place:] for place, row in enumerate(triangle)]
            for part, triangle in fit.statistics.parts().items()
        }
        section["statistics"] = triangles | {"surplus": fit.statistics.correction}
    return section | record_out(fit.record)


def _regression_in(document: schema.RegressionSchema, columns: Columns) -> RegressionFit:
    for column in columns:
        is_suited = column.is_gaussian or column.is_categorical or column.is_ignored
        require(
            is_suited and not column.switch, "A regression's columns are real, category or ignore."
        )
        require(column.name != document.target, "The target is also a predictor.")
    terms = Terms.blank(columns, document.degree)
    low, high = np.array(document.low), np.array(document.high)
    is_range = low.shape == high.shape == terms.low.shape and (low <= high).all()
    require(is_range, "`low` and `high` must bound each real column and the target.")
    terms = replace(terms, low=low, high=high)
    record = record_in(document, document.statistics is not None, 1)
    solution = _solution_in(document.parameters, terms.size, is_fitted=record is not None)
    factors = _factors_in(document.statistics, terms) if document.statistics else None
    rule = document.rule
    prior = NormalInverseGamma(**dict(rule.prior)) if rule.prior else None
    return RegressionFit(
        RegressionModel(terms, solution, factors),
        columns,
        document.named,
        document.library,
        statistics=factors,
        record=record,
        target=document.target,
        solver=document.solver,
        rule=Rule(rule.estimate, rule.intercept, rule.penalty, prior),
    )


def _solution_in(given: schema.SolutionSchema, size: int, is_fitted: bool) -> Solution:
    root = [] if given.root is None else given.root
    checks = [
        len(given.weights) == size,
        len(root) == (size if is_fitted else 0),
        bool(given.spread) == is_fitted,
        is_fitted or not given.freedom,
        max(given.aliased, default=0) < size,
        given.rank <= size,
    ]
    require(all(checks), "The parameters do not match the columns.")
    require(len(set(map(len, root))) < 2, "The rows of `root` differ in length.")
    return Solution(
        np.array(given.weights),
        given.variance,
        given.rank,
        np.array(root) if is_fitted else None,
        given.spread,
        given.freedom,
        tuple(given.aliased),
        given.log_evidence,
    )


def _factors_in(given: schema.FactorsSchema, terms: Terms) -> Factors:
    triangles: dict[str, Any] = {
        part: _triangle_in(dict(given)[key], terms.size + 1, key)
        for part, key in FACTOR_KEYS.items()
    }
    factors = Factors(terms, **triangles, correction=given.surplus)
    require(factors.weight, "The statistics hold no rows.")
    return factors


def _triangle_in(rows: Sequence[Sequence[float]] | None, size: int, key: str) -> Floats | None:
    if rows is None:
        return None
    require(list(map(len, rows)) == list(range(size, 0, -1)), f"{key!r} has the wrong shape.")
    triangle = np.zeros((size, size))
    triangle[np.triu_indices(size)] = np.concatenate(rows)
    return triangle


# Densities, which hold their rows


def _points_out(points: Points) -> Document:
    rows = [
        {"column": column.name, "values": with_nulls(cells)}
        for column, cells in zip(points.columns, points.values.T, strict=True)
    ]
    return {"rows": rows, "weights": None if (points.weights == 1).all() else points.weights}


def _points_in(document: schema.PointsSchema, columns: Columns, takes_categories: bool) -> Points:
    modelled = used(columns)
    for column in modelled:
        is_suited = column.is_gaussian or (takes_categories and column.is_categorical)
        require(is_suited and not column.switch, "A column's kind is not one of this model's.")
    names = [item.column for item in document.rows]
    require(names == [column.name for column in modelled], "The rows do not match the columns.")
    size = len(document.rows[0].values)
    weights = np.ones(size) if document.weights is None else np.array(document.weights)
    lengths = {len(weights), *(len(item.values) for item in document.rows)}
    require(len(lengths) == 1, "The columns and weights differ in length.")
    values = np.array([item.values for item in document.rows], np.float64)
    for column, cells in zip(modelled, values, strict=True):
        observed, codes = cells[~np.isnan(cells)], np.arange(len(column.levels)) + 1
        has_its_levels = not column.levels or np.array_equal(np.unique(observed), codes)
        fault = f"The cells of {column.name!r} do not suit its kind and levels."
        require(len(observed) and has_its_levels, fault)
    return Points.of(modelled, values.T, weights)


def _kernel_density_out(fit: KernelDensityFit) -> Document:
    model = fit.model
    return {
        "kernel": model.kernel,
        "bandwidths": model.bandwidths.tolist(),
        "bounds": to_json(model.bounds),
        **_points_out(model.points),
    }


def _kernel_density_in(document: schema.KernelDensitySchema, columns: Columns) -> Fit:
    points = _points_in(document, columns, takes_categories=True)
    require(document.kernel in SHAPES, f"The kernel {document.kernel!r} is unknown.")
    sizes = {len(points.reals), len(document.bandwidths), len(document.bounds)}
    require(len(sizes) == 1, "Each real column needs a bandwidth and bounds.")
    bounds = np.array(document.bounds, np.float64).reshape(-1, 2)
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
    model = KernelModel(points, document.kernel, np.array(document.bandwidths), bounds)
    return KernelDensityFit(model.checked(), columns, document.named, document.library)


def _neighbor_density_out(fit: NeighborDensityFit) -> Document:
    model = fit.model
    return {"n_neighbors": model.k, "standardize": model.standardize, **_points_out(model.points)}


def _neighbor_density_in(document: schema.NeighborDensitySchema, columns: Columns) -> Fit:
    points = _points_in(document, columns, takes_categories=False)
    model = NeighborModel(points, document.n_neighbors, document.standardize)
    return NeighborDensityFit(model, columns, document.named, document.library)


SECTIONS = {
    "Mixture": Section(schema.StatesSchema, _states_out, _mixture_in),
    "NaiveBayes": Section(schema.StatesSchema, _states_out, _naive_bayes_in),
    "HMM": Section(schema.HMMSchema, _hmm_out, _hmm_in),
    "BayesNet": Section(schema.NetworkSchema, _network_out, _network_in),
    "LinearGaussian": Section(schema.RegressionSchema, _regression_out, _regression_in),
    "KernelDensity": Section(schema.KernelDensitySchema, _kernel_density_out, _kernel_density_in),
    "NeighborDensity": Section(
        schema.NeighborDensitySchema, _neighbor_density_out, _neighbor_density_in
    ),
}
