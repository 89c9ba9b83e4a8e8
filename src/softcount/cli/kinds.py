"""The option --kind, and the names of the built-in kinds of column for its help.

Importing the registry loads Numba and takes seconds, so the names are read from its source.
"""

import ast
import csv
import re
from importlib.resources import files
from typing import Any

from typer.core import TyperCommand, TyperOption

from softcount.cli.options import pairs
from softcount.errors import SoftcountError


class CommandWithKinds(TyperCommand):
    """Its help names the kinds of column, which are looked up only when that is shown."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.name == "kind":
                kinds = ", ".join(_kind_names())
                option.help = (
                    f"{kinds} or ignore. Repeat for more; KIND alone sets all. Levels or bins "
                    "follow a colon, as in ordinal:low,mid,high and binned:5."
                )
        super().format_help(ctx, formatter)


def kinds_in(items: list[str]) -> Any:
    """Parse one KIND for all columns, or COL=KIND arguments. KIND may be NAME:VALUE,VALUE…"""
    from softcount.families.kinds import registered_kinds

    names = "|".join(map(re.escape, registered_kinds()))
    arguments, bare = {}, []
    for item in items:  # both a column's name and a value may hold '=' or ':'
        found = re.fullmatch(rf"((?:.*?=)??(?:{names})):(.*)", item, re.DOTALL)
        bare.append(found[1] if found else item)
        if found:
            arguments[found[1]] = found[2]
    if len(bare) == 1 and "=" not in bare[0]:
        return _kind(bare[0], arguments.get(bare[0]))
    named = pairs(bare, "--kind", "COL=KIND", last=True).items()
    return {name: _kind(kind, arguments.get(f"{name}={kind}")) for name, kind in named} or None


def _kind(name: str, text: str | None) -> Any:
    """Give the values, which are a line of CSV, to the kind's first argument."""
    from softcount.families.kinds import kind_named

    if text is None:
        return name
    fields = list(kind_named(name).config())
    if not fields:
        raise SoftcountError(f"The kind {name!r} takes nothing after a colon.")
    values: list[Any] = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    if all(re.fullmatch(r"-?(inf|(0|[1-9]\d*)?\.?\d+(e-?\d+)?)", value) for value in values):
        values = [int(value) if value.lstrip("-").isdigit() else float(value) for value in values]
    return kind_named(name, **{fields[0]: values[0] if len(values) == 1 else values})


def _kind_names() -> list[str]:
    """List the `name` of each class that the registry imports, in alphabetical order."""
    return sorted(
        _name_of(str(line.module), imported.name)
        for line in _statements("softcount.families.registry")
        if isinstance(line, ast.ImportFrom)
        for imported in line.names
    )


def _name_of(module: str, class_name: str) -> str:
    (body,) = (
        statement.body
        for statement in _statements(module)
        if isinstance(statement, ast.ClassDef) and statement.name == class_name
    )
    (name,) = (
        ast.literal_eval(statement.value)
        for statement in body
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "name"
    )
    return str(name)


def _statements(module: str) -> list[ast.stmt]:
    package, *folders, name = module.split(".")
    return ast.parse(files(package).joinpath(*folders, f"{name}.py").read_text("utf-8")).body
