"""`softcount inspect`."""

import json
from typing import TYPE_CHECKING, Any

from softcount.cli.data import Data
from softcount.cli.options import Json
from softcount.errors import SoftcountError, counted, inert

if TYPE_CHECKING:
    from softcount.tables.reading.plan import ColumnPlan
    from softcount.tables.reading.sources import Layout
    from softcount.tables.table import Table

READ_AS = {
    "whole": "whole numbers",
    "real": "numbers",
    "truth": "true or false",
    "day-first": "dates, day first",
    "month-first": "dates, month first",
    "stored": "stored",
}


def inspect(data: Data, as_json: Json = False) -> None:
    """Show how a file will be read, and each column's kind."""
    from softcount.estimators.summary import grid, printable
    from softcount.tables.table import Table

    file = data.source()
    table = Table(file)
    layouts = [_layout(source.layout) for source in file.sources]
    columns = [_column(table, plan) for plan in file.plan().columns]
    if as_json:
        facts = {"files": layouts, "n_rows": table.n_rows, "columns": columns}
        print(json.dumps(facts | {"notices": file.plan().remarks}, indent=2))
        return
    for layout in layouts:
        told = [f"{key} {value!r}" for key, value in list(layout.items())[2:]]
        print(
            inert(", ".join([f"{layout['file']}: {layout['format']}", *told])).replace(
                "_row", " row"
            )
        )
    print(f"{counted(table.n_rows, 'row')} and {counted(len(columns), 'column')}.\n")
    lines = [
        [
            printable(own["name"]),
            own["kind"] or "unclear",
            own["read_as"],
            printable(" ".join(own["markers"])),
            printable(", ".join(own["examples"]), 40),
            f"{own['empty']:,}",
            f"{own['distinct']:,}",
        ]
        for own in columns
    ]
    print(
        grid([["column", "kind", "read as", "markers", "examples", "empty", "distinct"], *lines], 5)
    )
    for own in columns:
        if own["remark"]:
            print(f"\n{inert(own['remark'])}")


def _layout(layout: "Layout") -> dict[str, Any]:
    facts = {
        "file": str(layout.origin),
        "format": layout.format,
        "sheet": layout.sheet,
        "encoding": layout.encoding,
        "separator": layout.separator,
        "header_row": layout.header.row,
    }
    return {key: value for key, value in facts.items() if value}


def _column(table: "Table", plan: "ColumnPlan") -> dict[str, Any]:
    """A column that a fit would refuse is shown with the reason, beside the others."""
    from softcount.tables.inference import infer_kinds
    from softcount.tables.labels import Labels

    name, kind, remark = plan.name, None, ""
    try:
        if table.n_rows:
            kind, reason = infer_kinds(table, [name], table.n_rows)[name]
            remark = reason and f"Column {name!r} is ignored, as {reason}."
    except SoftcountError as error:
        remark = str(error)
    labels = table.labels(name)
    has_commas = plan.decimal == "," and plan.type == "real"
    return {
        "name": name,
        "kind": kind,
        "read_as": READ_AS.get(plan.type, plan.type) + ", decimal comma" * has_commas,
        "markers": plan.found,
        "joins": dict(plan.joins),
        "examples": list(map(str, Labels(labels.codes, labels.values[:3]).plain())),
        "empty": int((labels.codes == 0).sum()),
        "distinct": len(labels.values),
        "remark": remark,
    }
