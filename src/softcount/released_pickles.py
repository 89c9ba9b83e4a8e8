"""Opens the pickles of softcount 0.1.0, which hold its internal objects by their module paths.

Nothing imports this module: `released_paths` and `estimators.pickling` ask for it by name, when
they meet such a pickle. An internal object is read for its stored fields alone, whether its class
is an inert stand-in or one of the same name that lives on. A fit then becomes a version 1 document,
so the words here are the release's. The pickles in tests/formats/pickles hold all this in place.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import numpy as np

from softcount.released_paths import new_module

# Functions that have moved, and classes whose objects keep their fields: where below `softcount`
# each was, and where it is now.
MOVED = {
    "estimators.core:NotFitted": "estimators.base:NotFitted",
    "estimators.core:Unrecorded": "estimators.base:Unrecorded",
    "estimators.density.kernel:KernelDensity": ":KernelDensity",
    "estimators.density.neighbor:NeighborDensity": ":NeighborDensity",
    "estimators.marginals:Marginals": "models.marginals:Marginals",
    "estimators.network.bayes_net:BayesNet": ":BayesNet",
    "estimators.network.priors:BDeu": ":BDeu",
    "estimators.network.priors:Expert": ":Expert",
    "estimators.regression.descent:Descent": "estimators.descent:Descent",
    "estimators.regression.descent:gradient_descent": ":gradient_descent",
    "estimators.regression.linear_gaussian:LinearGaussian": ":LinearGaussian",
    "estimators.summary:Text": "report.summary:Summary",
    "families.bumps:Bump": "families.kernel.smoothing:SmoothingKernel",
    "families.bumps:Shape": "families.kernel.smoothing:Shape",
    "families.bumps:Smoothed": "families.kernel.smoothing:SmoothedDistribution",
    "families.normal_inverse_gamma:NormalInverseGamma": ":NormalInverseGamma",
    "models.network.sampling:Points": "models.network.sampling:PointMasses",
    "report.results:capacity_curve": ":capacity_curve",
    "report.results:evaluate": ":evaluate",
    "report.results:learning_curve": ":learning_curve",
    "report.results:select": ":select",
}

# The internal classes by module. A star marks a named tuple.
INTERNAL = {
    "estimators.hypotheses": "Densities Outcomes",
    "estimators.tracker": "*Position",
    "families.bandwidths": "*Tally",
    "families.bayes.normals": "Apart Jointly",
    "families.bayes.posterior": "*Marginal",
    "families.bayes.rates": "NegativeBinomial Rates",
    "families.bayes.slopes": "Slopes StudentLine StudentRegression",
    "families.bayes.students": "IndependentStudent JointStudent SphericalStudent",
    "families.bayes.switches": "Switches",
    "families.bayes.tables": "Tables",
    "families.bump_sums": "*Blur BumpSum",
    "families.category": "Category",
    "families.conditional": "Conditional",
    "families.gaussian": "IndependentGaussian",
    "families.joint_gaussian": "*Factors JointGaussian",
    "families.kernel": "Kernel",
    "families.linear_gaussian": "*Doubt LinearGaussian",
    "families.poisson": "Poisson",
    "families.presence": "Presence",
    "families.product": "Statistics",
    "families.regression": "Regression TermMoments Unmodelled",
    "families.roles": "Conditioned Design Response",
    "families.statistics": "Moments Sums",
    "families.words": "Words",
    "models.density.fitted": "FittedDensity",
    "models.density.kernel": "KernelModel",
    "models.density.neighbor": "NeighborModel",
    "models.density.points": "*Distinct *Extent Points",
    "models.fitted": "FittedMixture Record",
    "models.hmm.chain": "Chain ChainCounts",
    "models.hmm.model": "ChainModel FittedChain",
    "models.logit": "LogitShares Quadratic",
    "models.mixture": "MixtureModel",
    "models.network.graph": "Graph",
    "models.network.labelled": "Network",
    "models.network.model": "NetworkModel",
    "models.regression.factors": "Factors",
    "models.regression.model": "FittedRegression Regression",
    "models.regression.predictors": "Predictors",
    "models.regression.solving": "*Rule Solution",
    "models.regression.terms": "Terms",
    "models.shares": "Shares",
    "tables.columns": "Column Index Switch",
    "tables.sequences": "Timeline",
    "tables.times": "*Step",
}


# Finding the release's names


class StandIn:
    """Holds the fields of an object whose class is gone."""


class TupleStandIn(tuple[Any, ...]):
    """Holds the items of a named tuple whose class is gone."""

    def __new__(cls, *items: Any) -> Self:
        return super().__new__(cls, items)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)


@cache
def find(module: str, name: str) -> object:
    """Give what now stands for a name in one of the release's modules, or None."""
    path = module.removeprefix("softcount.")
    key, internal = f"{path}:{name}", INTERNAL.get(path, "").split()
    if key in REPLACED:
        return REPLACED[key]
    if key in MOVED:
        home, new_name = MOVED[key].split(":")
        return getattr(import_module(f"softcount.{home}".rstrip(".")), new_name)
    if name in internal or f"*{name}" in internal:
        base = StandIn if name in internal else TupleStandIn
        return type(name, (base,), {"__module__": module})
    return None


def former_module(name: str) -> ModuleSpec | None:
    """Make up a module or package that only the release had."""
    path = name.removeprefix("softcount.")
    modules = {key.split(":")[0] for key in (*MOVED, *REPLACED, *INTERNAL)}
    is_package = any(module.startswith(f"{path}.") for module in modules)
    if is_package or path in modules:
        return ModuleSpec(name, FormerModuleLoader(), is_package=is_package)
    return None


class FormerModuleLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return new_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        """A former module has no code."""


def _fields(released: object) -> SimpleNamespace:
    """Read what was stored, past any property that a class of the same name has now."""
    return SimpleNamespace(**vars(released))


# What `posterior()` returned, which makes each marginal when it is asked for


class NumberedMarginals:
    marginals: list[tuple[int, tuple[Any, str, Mapping[str, Any]]]]

    def _marginal(self, home: tuple[int, int]) -> Any:
        from scipy import stats

        first, (where, name, arrays) = self.marginals[home[0]]
        place = np.unravel_index(home[1] - first, where.shape)
        arguments = {key: np.broadcast_to(x, where.shape)[place] for key, x in arrays.items()}
        shapes = [arguments.pop(key) for key in ("a", "b", "df") if key in arguments]
        return getattr(stats, name)(*shapes, **arguments)


def regression_marginal(released: object, values: Any, scales: Any, slot: int | None) -> Any:
    from scipy import stats

    solution = _fields(released)
    if slot is None:
        return stats.invgamma(solution.freedom / 2, scale=solution.freedom * solution.spread / 2)
    return stats.t(solution.freedom, values[slot], scales[slot])


REPLACED: dict[str, object] = {
    "estimators.averaged:Numbered": NumberedMarginals,
    "estimators.regression.views:_marginal": regression_marginal,
}


# Models, trackers and hypotheses


def upgraded(name: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the attributes of the release's class `name` into the state that a pickle now has."""
    if name == "Tracker":
        return {
            "fit": _packed_fit("HMM", state["_fitted"]),
            "n_jobs": state["_n_jobs"],
            "positions": {key: tuple(position) for key, position in state["_positions"].items()},
            "time_type": state["_time_type"],
            "scores": state["scores"],
        }
    result = dict(state)
    if name == "Hypotheses":
        for key in "_score", "_names", "_log_prior":
            del result[key]
        totals = np.vstack(result.pop("_totals"))[1:]
        result["_state"] = _header(name) | {"log_likelihoods": totals}
    elif "_state" in state:
        result["_state"] = _packed_fit(name, state["_state"])
    for key in result.keys() & {"_errors", "_chosen"}:  # each is (a fit, what was found about it)
        fit, found = result.pop(key)
        if fit is state["_state"]:
            result[key] = found
    return result


def _header(name: str) -> dict[str, Any]:
    return {"format": "softcount", "version": 1, "model": name, "settings": {}}


def _packed_fit(name: str, released: object) -> dict[str, Any]:
    fit = _fields(released)
    columns = list(map(_fields, fit.columns))
    document = _header(name) | {
        "columns": list(map(_column, columns)),
        "named": fit.named,
        "library": fit.library,
        **SECTIONS[name](fit),
    }
    if vars(fit).get("record"):
        document["fit"] = _record(vars(fit.record))
    return {"document": document, "kinds": {c.name: c.family for c in columns if c.family}}


def _column(column: SimpleNamespace) -> dict[str, Any]:
    is_matrix = isinstance(column.levels, range)
    return {
        "name": column.name,
        "kind": column.kind,
        "levels": () if is_matrix else tuple(column.levels),
        "width": len(column.levels) if is_matrix else None,
        "switch": {k: float(x) for k, x in vars(column.switch).items()} if column.switch else None,
        "constant": bool(column.constant),
        "reason": column.reason,
        "markers": list(column.markers),
        "predictors": list(vars(column).get("predictors", ())),
        "covariate": vars(column).get("is_covariate", False),
    }


def _record(record: Mapping[str, Any]) -> dict[str, Any]:
    places = {key: list(record[key]) for key in ("collapsed", "emptied", "labelled")}
    history = _finite_or_none(record["history"])
    return {**record, **places, "history": history, "empty_cells": dict(record["empty_cells"])}


def _finite_or_none(numbers: Iterable[float]) -> list[float | None]:
    return [float(number) if np.isfinite(number) else None for number in numbers]


def _states(fit: SimpleNamespace) -> dict[str, Any]:
    states = {"covariance": fit.covariance, "target": fit.target, "states": tuple(fit.states)}
    return states | _product(fit)


def _hmm(fit: SimpleNamespace) -> dict[str, Any]:
    timeline, allowed = _fields(fit.timeline), _fields(_fields(fit.model).families[0]).allowed
    return _states(fit) | {
        "allowed": None if allowed is None else allowed.tolist(),
        "sequence": timeline.sequence,
        "time": timeline.time,
        "step": {"size": timeline.step[0], "unit": timeline.step[1]} if timeline.step else None,
        "fills": timeline.fills,
    }


def _network(fit: SimpleNamespace) -> dict[str, Any]:
    graph = _fields(_fields(fit.model).graph)
    columns = list(map(_fields, graph.nodes))
    nodes = [
        {
            "name": columns[node].name,
            "parents": [columns[parent].name for parent in graph.parents[node]],
            "hidden": tuple(columns[node].levels) if node in graph.hidden else None,
            "tied": None if graph.leaders[node] == node else columns[graph.leaders[node]].name,
        }
        for node in graph.listed
    ]
    return {"nodes": nodes} | _product(fit)


def _product(fit: SimpleNamespace) -> dict[str, Any]:
    families = _fields(fit.model).families
    parameters, hyperparameters = [], []
    for place, released in enumerate(families):
        family = _fields(released)
        held = {
            (mask["part"], mask["column"]): np.flatnonzero(mask["values"][:, 0]).tolist()
            for mask in _entries(released, family.held)
        }
        for entry in _entries(released, family.parameters):
            parameters.append(entry | {"held": held.get((entry["part"], entry["column"]), [])})
        if family.conjugate:
            parts = dict(_fields(family.prior).parts)
            if "extra_rows" in vars(family):
                parts["freedom"] = family.extra_rows
            column = _fields(family.columns[-1]).name if place else None
            hyperparameters.append({"column": column, "parts": parts})
    section: dict[str, Any] = {"parameters": parameters, "hyperparameters": hyperparameters}
    if fit.statistics:
        pairs = zip(families, _fields(fit.statistics).parts, strict=True)
        section["statistics"] = [e for f, sums in pairs for e in _entries(f, _fields(sums).parts)]
    return section


def _entries(family: Any, parts: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Split a family's (states, slots) arrays by column."""
    return [
        {"part": part, "column": column, "values": values}
        for part, array in parts.items()
        for column, values in _by_column(family, part, array)
        if values.size
    ]


def _by_column(released: Any, part: str, array: Any) -> Sequence[tuple[str | None, Any]]:
    family = _fields(released)
    columns = list(map(_fields, family.columns))
    names = [column.name for column in columns]
    if type(released).__module__.startswith("softcount."):
        if "members" in vars(family):  # a network's tables, end to end
            tables = np.split(array[0], family.starts[1:-1]) if columns else []
            shaped = [t.reshape(-1, len(c.levels)) for t, c in zip(tables, columns, strict=True)]
            return list(zip(names, shaped, strict=True))
        if not columns:  # the states' shares, or their chain
            return [(None, array)]
        if type(released).__name__ in ("LinearGaussian", "StudentLine"):  # a network's real node
            return [(names[-1], array)]
    elif callable(getattr(released, "slots", None)):  # a user's family may have its own layout
        slots = released.slots(part)
        ends = np.cumsum([1 if labels is None else len(labels) for _, labels in slots])
        return list(zip([name for name, _ in slots], np.hsplit(array, ends[:-1]), strict=True))
    if array.shape[1] == sum(len(column.levels) for column in columns):
        pieces = np.hsplit(array, np.cumsum([len(column.levels) for column in columns])[:-1])
    else:
        pieces = np.hsplit(array, len(columns))
    return list(zip(names, pieces, strict=True))


def _regression(fit: SimpleNamespace) -> dict[str, Any]:
    model = _fields(fit.model)
    terms, solution = _fields(model.terms), _fields(model.solution)
    estimate, intercept, penalty, prior = fit.rule
    rule = {"estimate": estimate, "intercept": intercept, "penalty": penalty}
    evidence = solution.log_evidence
    section = {
        "target": fit.target,
        "degree": terms.degree,
        "solver": fit.solver,
        "rule": rule | {"prior": dict(vars(prior)) if prior else None},
        "low": terms.low.tolist(),
        "high": terms.high.tolist(),
        "parameters": {
            **{key: vars(solution)[key] for key in ("weights", "root")},
            **{key: float(vars(solution)[key]) for key in ("variance", "spread", "freedom")},
            "rank": int(solution.rank),
            "aliased": list(map(int, solution.aliased)),
            "log_evidence": None if evidence is None else _finite_or_none([evidence])[0],
        },
    }
    if fit.statistics:
        factors = vars(fit.statistics)
        triangles: dict[str, Any] = {
            part: _upper_rows(factors[part])
            for part in ("complete", "expected", "telling", "unanswered")
            if factors[part] is not None
        }
        section["statistics"] = triangles | {"surplus": float(factors["surplus"])}
    return section


def _upper_rows(factor: Any) -> list[Any]:
    size = factor.shape[1]
    if len(factor) != size or np.tril(factor, -1).any():
        factor = np.linalg.qr(factor, mode="r")
        factor = np.pad(factor, ((0, size - len(factor)), (0, 0)))
    return [row[place:] for place, row in enumerate(factor)]


def _points(model: SimpleNamespace) -> dict[str, Any]:
    points = _fields(model.points)
    pairs = zip(points.columns, points.values.T, strict=True)
    rows = [{"column": _fields(column).name, "values": cells} for column, cells in pairs]
    return {"rows": rows, "weights": points.weights}


def _kernel_density(fit: SimpleNamespace) -> dict[str, Any]:
    model = _fields(fit.model)
    return _points(model) | {
        "kernel": model.kernel,
        "bandwidths": model.widths.tolist(),
        "bounds": list(map(_finite_or_none, model.bounds)),
    }


def _neighbor_density(fit: SimpleNamespace) -> dict[str, Any]:
    model = _fields(fit.model)
    return _points(model) | {"n_neighbors": int(model.k), "standardize": bool(model.standardize)}


SECTIONS = {
    "Mixture": _states,
    "NaiveBayes": _states,
    "HMM": _hmm,
    "BayesNet": _network,
    "LinearGaussian": _regression,
    "KernelDensity": _kernel_density,
    "NeighborDensity": _neighbor_density,
}
