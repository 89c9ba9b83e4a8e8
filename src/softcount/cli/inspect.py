"""`softcount inspect`."""

import json
from typing import TYPE_CHECKING, Any

from softcount.cli.data import Data
from softcount.cli.options import Json
from softcount.errors import SoftcountError, counted, inert

if TYPE_CHECKING:
    from softcount.tables.reading.plan import ColumnPlan
    from softcount.tables.reading.sources import Source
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
    from softcount.tables.table import Table

    file = data.file
    table = Table(file)
    layouts = [_layout(source) for source in file.sources]
    columns = [_column(table, plan) for plan in file.plan().columns]
    if as_json:
        facts = {"files": layouts, "n_rows": table.n_rows, "columns": columns}
        print(json.dumps(facts | {"notices": file.plan().remarks}, indent=2))
        return
    for layout in layouts:
        print(_layout_line(layout))
    print(f"{counted(table.n_rows, 'row')} and {counted(len(columns), 'column')}.\n")
    print(_column_table(columns))
    labelled = [column for column in columns if column["label"]]
    if labelled:
        print("", *(inert(f"{item['name']}: {item['label']}") for item in labelled), sep="\n")
    for column in columns:
        if column["remark"]:
            print(f"\n{inert(column['remark'])}")


def _layout_line(layout: dict[str, Any]) -> str:
    details = [
        f"{key.replace('_', ' ')} {value!r}"
        for key, value in layout.items()
        if key not in ("file", "format")
    ]
    return inert(", ".join([f"{layout['file']}: {layout['format']}", *details]))


def _column_table(columns: list[dict[str, Any]]) -> str:
    from softcount.report.terminal import grid, printable

    lines = [
        [
            printable(column["name"]),
            column["kind"] or "unclear",
            column["read_as"],
            printable(" ".join(column["markers"])),
            printable(", ".join(column["examples"]), 40),
            f"{column['empty']:,}",
            f"{column['distinct']:,}",
        ]
        for column in columns
    ]
    header = ["column", "kind", "read as", "markers", "examples", "empty", "distinct"]
    return grid([header, *lines], 5)


def _layout(source: "Source") -> dict[str, Any]:
    facts = {
        "file": str(source.origin),
        "format": source.format,
        "sheet": source.sheet,
        "encoding": source.encoding,
        "separator": source.separator,
        "header_row": source.header.row,
    }
    return {key: value for key, value in facts.items() if value}


def _column(table: "Table", plan: "ColumnPlan") -> dict[str, Any]:
    """Describe a column. One that a fit would refuse is shown too, with the reason."""
    from softcount.families.columns import infer_columns
    from softcount.tables.labels import Labels

    name, kind, remark = plan.name, None, ""
    try:
        if table.n_rows:
            column = infer_columns(table, [name], table.n_rows)[name]
            kind = column.kind.name
            if column.reason:
                remark = f"Column {name!r} is ignored, as {column.reason}."
    except SoftcountError as error:
        remark = str(error)
    labels = table.labels(name)
    read_as = READ_AS.get(plan.type, plan.type)
    if plan.decimal == "," and plan.type == "real":
        read_as += ", decimal comma"
    return {
        "name": name,
        "label": plan.label,
        "kind": kind,
        "read_as": read_as,
        "markers": plan.found,
        "joins": dict(plan.joins),
        "examples": list(map(str, Labels(labels.codes, labels.values[:3]).plain())),
        "empty": int((labels.codes == 0).sum()),
        "distinct": len(labels.values),
        "remark": remark,
    }
