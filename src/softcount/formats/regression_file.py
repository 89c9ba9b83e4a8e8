"""The part of a model file that is particular to a regression."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from softcount.arrays import Floats
from softcount.families.priors import NormalInverseGamma
from softcount.formats import envelope
from softcount.formats.document import Count, Document, Strict
from softcount.formats.envelope import require
from softcount.formats.values import plain
from softcount.models.regression.factors import Factors
from softcount.models.regression.fit import RegressionFit
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import Rule, Solution
from softcount.models.regression.terms import MOST_DEGREE, Terms
from softcount.tables.columns import LARGEST

KEYS = {
    "complete": "complete",
    "expected": "expected",
    "information": "telling",
    "without_target": "unanswered",
}
Size = Annotated[float, Field(ge=0, lt=1e300)]
Cell = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Number = Annotated[float, Field(gt=-1e150, lt=1e150)]


class PriorDocument(Strict):
    mean: float | list[float]
    precision: float | list[float] | list[list[float]]
    shape: float
    scale: float


class RuleDocument(Strict):
    estimate: Literal["ml", "map", "bayes"]
    intercept: bool
    penalty: Size
    prior: PriorDocument | None


class SolutionDocument(Strict):
    weights: list[Number]
    variance: Annotated[float, Field(gt=0)]
    rank: Count
    root: list[list[Number]] | None
    spread: Size
    freedom: Size
    aliased: list[Count]
    log_evidence: float | None


class FactorsDocument(Strict):
    complete: list[list[Number]] | None = None
    expected: list[list[Number]] | None = None
    telling: list[list[Number]] | None = None
    unanswered: list[list[Number]] | None = None
    surplus: float


class RegressionDocument(Document):
    model: Literal["LinearGaussian"]
    target: str
    degree: Annotated[int, Field(ge=1, le=MOST_DEGREE)]
    solver: Literal["exact", "gd", "minibatch", "sgd"]
    rule: RuleDocument
    low: list[Cell]
    high: list[Cell]
    parameters: SolutionDocument
    statistics: FactorsDocument | None = None


def body(fitted: RegressionFit) -> dict[str, Any]:
    terms, rule, factors = fitted.model.terms, fitted.rule, fitted.statistics
    result = {
        "target": fitted.target,
        "degree": terms.degree,
        "solver": fitted.solver,
        "rule": rule._asdict() | {"prior": rule.prior and asdict(rule.prior)},
        "low": terms.low.tolist(),
        "high": terms.high.tolist(),
        "parameters": dict(
            zip(
                SolutionDocument.model_fields,
                map(plain, asdict(fitted.model.solution).values()),
                strict=True,
            )
        ),
    }
    if factors:
        upper = {
            KEYS[part]: [row[place:].tolist() for place, row in enumerate(triangle)]
            for part, triangle in factors.parts().items()
        }
        result["statistics"] = upper | {"surplus": factors.correction}
    return result


def read(text: str) -> RegressionFit:
    document = RegressionDocument.model_validate_json(text)
    columns, given = envelope.columns_in(document), document.parameters
    is_plain = all(c.kind in ("real", "category", "ignore") and not c.switch for c in columns)
    require(is_plain, "A regression's columns are real, category or ignore.")
    require(all(c.name != document.target for c in columns), "The target is also a predictor.")
    terms = Terms.blank(columns, document.degree)
    low, high = np.array(document.low), np.array(document.high)
    is_range = low.shape == high.shape == terms.low.shape and (low <= high).all()
    require(is_range, "`low` and `high` must bound each real column and the target.")
    terms = replace(terms, low=low, high=high)
    record = envelope.record_in(document, document.statistics is not None, 1)
    sizes = {len(given.weights), len(given.root or given.weights), terms.size}
    is_whole = len(sizes) == 1 and max([0, *given.aliased]) < terms.size
    is_whole = is_whole and bool(given.root) == bool(record) == bool(given.spread)
    is_whole = is_whole and bool(record or not given.freedom)
    require(is_whole and given.rank <= terms.size, "The parameters do not match the columns.")
    require(len(set(map(len, given.root or []))) < 2, "The rows of `root` differ in length.")
    solution = Solution(
        np.array(given.weights), given.variance, given.rank,
        np.array(given.root) if given.root else None, given.spread, given.freedom,
        tuple(given.aliased), given.log_evidence,
    )  # fmt: skip
    factors = None
    if sums := document.statistics:
        parts = [_triangle(getattr(sums, part), terms.size + 1, part) for part in KEYS.values()]
        factors = Factors(terms, *parts, correction=sums.surplus)  # type: ignore[misc,arg-type]
        require(factors.weight, "The statistics hold no rows.")
    rule = document.rule
    prior = NormalInverseGamma(**rule.prior.model_dump()) if rule.prior else None
    return RegressionFit(
        RegressionModel(terms, solution, factors), columns, document.named, document.library,
        record=record, statistics=factors, target=document.target, solver=document.solver,
        rule=Rule(rule.estimate, rule.intercept, rule.penalty, prior),
    )  # fmt: skip


def _triangle(rows: list[list[float]] | None, size: int, part: str) -> Floats | None:
    if rows is None:
        return None
    require(list(map(len, rows)) == list(range(size, 0, -1)), f"{part!r} has the wrong shape.")
    return np.array([[0.0] * (size - len(row)) + row for row in rows])
