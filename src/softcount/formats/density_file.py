"""The part of a model file that is particular to density models, which hold their rows."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from softcount.arrays import Floats
from softcount.families.kernel.smoothing import SHAPES
from softcount.formats import envelope
from softcount.formats.document import Document, Strict
from softcount.formats.envelope import require
from softcount.models.density.fit import DensityFit
from softcount.models.density.kernel import KernelModel
from softcount.models.density.neighbor import NeighborModel
from softcount.models.density.points import Points
from softcount.tables.columns import LARGEST, used

Cell = Annotated[float, Field(ge=-LARGEST, le=LARGEST)] | None


class CellsDocument(Strict):
    column: str
    values: Annotated[list[Cell], Field(min_length=1)]


class PointsDocument(Document):
    rows: list[CellsDocument]
    weights: list[Annotated[float, Field(gt=0, lt=LARGEST)]] | None


class KernelDocument(PointsDocument):
    model: Literal["KernelDensity"]
    kernel: str
    bandwidths: list[float]
    bounds: list[tuple[Cell, Cell]]


class NeighborDocument(PointsDocument):
    model: Literal["NeighborDensity"]
    n_neighbors: Annotated[int, Field(ge=1, lt=2**63)]
    standardize: bool


def _cells_out(cells: Floats) -> Any:
    return np.where(np.isfinite(cells), cells, None).tolist()  # type: ignore[call-overload]


def body(model: KernelModel | NeighborModel) -> dict[str, Any]:
    points = model.points
    own: dict[str, Any]
    if isinstance(model, KernelModel):
        own = {"kernel": model.kernel, "bandwidths": model.bandwidths.tolist()}
        own["bounds"] = _cells_out(model.bounds)
    else:
        own = {"n_neighbors": model.k, "standardize": model.standardize}
    pairs = zip(points.columns, points.values.T, strict=True)
    return own | {
        "rows": [{"column": column.name, "values": _cells_out(cells)} for column, cells in pairs],
        "weights": None if (points.weights == 1).all() else points.weights.tolist(),
    }


def _points_in(document: PointsDocument, kinds: tuple[str, ...]) -> Points:
    columns = tuple(used(envelope.columns_in(document)))
    require(
        all(c.kind in kinds and not c.switch for c in columns),
        "A column's kind is not one of this model's.",
    )
    names = [own.column for own in document.rows]
    require(names == [column.name for column in columns], "The rows do not match the columns.")
    size = len(document.rows[0].values)
    weights = np.ones(size) if document.weights is None else np.array(document.weights)
    lengths = {len(weights), *(len(own.values) for own in document.rows)}
    require(len(lengths) == 1, "The columns and weights differ in length.")
    values = np.array([own.values for own in document.rows], np.float64)
    for column, cells in zip(columns, values, strict=True):
        shown, codes = cells[~np.isnan(cells)], np.arange(len(column.levels)) + 1
        is_sound = len(shown) and (not column.levels or np.array_equal(np.unique(shown), codes))
        require(is_sound, f"The cells of {column.name!r} do not suit its kind and levels.")
    return Points.of(columns, values.T, weights)


def _around(model: Any, document: Document) -> DensityFit[Any]:
    return DensityFit(model, envelope.columns_in(document), document.named, document.library)


def read_kernel(text: str) -> DensityFit[KernelModel]:
    document = KernelDocument.model_validate_json(text)
    points = _points_in(document, ("real", "category"))
    require(document.kernel in SHAPES, f"The kernel {document.kernel!r} is unknown.")
    sizes = {len(points.reals), len(document.bandwidths), len(document.bounds)}
    require(len(sizes) == 1, "Each real column needs a bandwidth and bounds.")
    bounds = np.array(document.bounds, np.float64).reshape(-1, 2)
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
    model = KernelModel(points, document.kernel, np.array(document.bandwidths), bounds)
    return _around(model.checked(), document)


def read_neighbor(text: str) -> DensityFit[NeighborModel]:
    document = NeighborDocument.model_validate_json(text)
    points = _points_in(document, ("real",))
    return _around(NeighborModel(points, document.n_neighbors, document.standardize), document)
