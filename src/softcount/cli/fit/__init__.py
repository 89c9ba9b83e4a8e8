"""`softcount fit`, with one command for each kind of model."""

from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from softcount.cli.fit.density import density
from softcount.cli.fit.hmm import hmm
from softcount.cli.fit.mixture import mixture
from softcount.cli.fit.naive_bayes import naive_bayes
from softcount.cli.fit.network import network
from softcount.cli.fit.regression import regression
from softcount.cli.kinds import kind_names
from softcount.cli.options import with_groups


class _FitCommand(TyperCommand):
    """Its help names the kinds of column, which are looked up only when that is shown."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.name == "kind":
                kinds = ", ".join(kind_names())
                option.help = f"{kinds} or ignore. Repeat for more; KIND alone sets all."
        super().format_help(ctx, formatter)


app = typer.Typer(help="Learn a model from a table.", no_args_is_help=True, rich_markup_mode=None)
for command in naive_bayes, mixture, hmm, network, regression, density:
    app.command(cls=_FitCommand, short_help=command.__doc__)(with_groups(command))
