"""The names of the built-in kinds of column, for the help.

Importing the registry loads Numba and takes seconds, so the names are read from its source.
"""

import ast
from importlib.resources import files
from typing import Any

from typer.core import TyperCommand, TyperOption


class CommandWithKinds(TyperCommand):
    """Its help names the kinds of column, which are looked up only when that is shown."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.name == "kind":
                kinds = ", ".join(_kind_names())
                option.help = f"{kinds} or ignore. Repeat for more; KIND alone sets all."
        super().format_help(ctx, formatter)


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
