"""The shape of a document, version 1. docs/model-file.md describes it.

A document is a dict. In memory it holds arrays and tuples of labels, which a file has as lists.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue, WrapValidator

from softcount.errors import SoftcountError
from softcount.models.regression.terms import MOST_DEGREE
from softcount.tables.columns import LARGEST

VERSION = 1

Document = dict[str, Any]
Item = TypeVar("Item")


def require(is_sound: object, fault: str) -> None:
    """Refuse a document for a fault that its shape does not show."""
    if not is_sound:
        raise SoftcountError(fault)


def _unless_native(value: object, validate: Callable[[object], object]) -> object:
    """Let an array or a tuple pass, since no file can give one and its items are many."""
    return value if isinstance(value, np.ndarray | tuple) else validate(value)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class DateLabel(Strict):
    date: str


class DatetimeLabel(Strict):
    datetime: str


Many = Annotated[list[Item], WrapValidator(_unless_native)]
LabelValue = bool | int | float | str | DateLabel | DatetimeLabel
Count = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
Size = Annotated[float, Field(ge=0, lt=1e300)]
Cell = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Number = Annotated[float, Field(gt=-1e150, lt=1e150)]


# Every model


class Header(Strict):
    format: Literal["softcount"]
    version: Literal[1]
    model: str
    settings: dict[str, JsonValue]


class SwitchSchema(Strict):
    threshold: float
    off: float
    on: float


class ColumnSchema(Strict):
    name: str
    kind: str
    arguments: dict[str, JsonValue] = {}
    levels: Many[LabelValue] = []
    width: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    switch: SwitchSchema | None = None
    constant: bool = False
    reason: str = ""
    markers: list[str] = []
    predictors: list[str] = []
    covariate: bool = False


class RecordSchema(Strict):
    n_rows: Annotated[Count, Field(gt=0)]
    weight: Positive
    empty_cells: dict[str, Count]
    log_likelihood: float
    history: Annotated[list[float | None], Field(min_length=1)]
    converged: bool
    starts_tried: Count
    starts_finished: Count
    starts_at_best: Count
    collapsed: list[Count]
    emptied: list[Count]
    labelled: list[Count] = []


class FitSchema(Header):
    columns: Annotated[list[ColumnSchema], Field(min_length=1)]
    named: bool
    library: Literal["pandas", "polars", "pyarrow"] | None = None
    fit: RecordSchema | None = None


# Products of families


class EntrySchema(Strict):
    part: str
    column: str | None = None
    values: Many[list[float]]
    held: list[Count] = []


class HyperparametersSchema(Strict):
    column: str | None
    parts: dict[str, Many[list[float]]]


class ProductSchema(FitSchema):
    parameters: list[EntrySchema]
    statistics: list[EntrySchema] | None = None
    hyperparameters: list[HyperparametersSchema] = []


class StatesSchema(ProductSchema):
    covariance: str
    target: str | None = None
    states: Many[LabelValue]


class StepSchema(Strict):
    size: Positive
    unit: Literal["", "s", "d", "mo"]


class HMMSchema(StatesSchema):
    allowed: list[list[bool]] | None
    sequence: str | None
    time: str | None
    step: StepSchema | None
    fills: bool


class NodeSchema(Strict):
    name: str
    parents: list[str] = []
    hidden: Many[LabelValue] | None = None
    tied: str | None = None


class NetworkPriorSchema(Strict):
    sample_size: Positive
    expert: Document | None = None


class NetworkSchema(ProductSchema):
    nodes: Annotated[list[NodeSchema], Field(min_length=1)]
    prior: NetworkPriorSchema | None = None


# Regressions


class RegressionPriorSchema(Strict):
    mean: float | Many[float]
    precision: float | Many[float] | list[list[float]]
    shape: float
    scale: float


class RuleSchema(Strict):
    estimate: Literal["ml", "map", "bayes"]
    intercept: bool
    penalty: Size
    prior: RegressionPriorSchema | None


class SolutionSchema(Strict):
    weights: Many[Number]
    variance: Positive
    rank: Count
    root: Many[list[Number]] | None
    spread: Size
    freedom: Size
    aliased: list[Count]
    log_evidence: float | None


class FactorsSchema(Strict):
    complete: list[Many[Number]] | None = None
    expected: list[Many[Number]] | None = None
    telling: list[Many[Number]] | None = None
    unanswered: list[Many[Number]] | None = None
    surplus: float


class RegressionSchema(FitSchema):
    target: str
    degree: Annotated[int, Field(ge=1, le=MOST_DEGREE)]
    solver: Literal["exact", "gd", "minibatch", "sgd"]
    rule: RuleSchema
    low: list[Cell]
    high: list[Cell]
    parameters: SolutionSchema
    statistics: FactorsSchema | None = None


# Densities


class CellsSchema(Strict):
    column: str
    values: Many[Cell | None]


class PointsSchema(FitSchema):
    rows: list[CellsSchema]
    weights: Many[Annotated[float, Field(gt=0, lt=LARGEST)]] | None


class KernelDensitySchema(PointsSchema):
    kernel: str
    bandwidths: list[float]
    bounds: list[Annotated[list[Cell | None], Field(min_length=2, max_length=2)]]


class NeighborDensitySchema(PointsSchema):
    n_neighbors: Annotated[int, Field(ge=1, lt=2**63)]
    standardize: bool


# Hypotheses


class HypothesesSchema(Header):
    log_likelihoods: Many[list[Annotated[float, Field(gt=-1e300, lt=1e300)] | None]]
