"""A fitted model with the rows to show it on, as the plots and pages read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import is_classifier, is_regressor

from softcount.analysis.dataset import Dataset
from softcount.analysis.evaluation import Evaluation, judge
from softcount.analysis.folds import kept_notices
from softcount.analysis.latent_classes import GoodnessOfFit
from softcount.arrays import Floats, Integers
from softcount.errors import SoftcountError, unknown
from softcount.families.entries import Entries, keyed
from softcount.models.density.fit import DensityFit
from softcount.models.fit import StateFit
from softcount.models.hmm.fit import HMMFit
from softcount.models.network.labelled import NetworkFit, node_entries
from softcount.report.wording import capital, short
from softcount.tables.columns import Column, used
from softcount.tables.containers import to_polars
from softcount.tables.schema import match
from softcount.tables.table import Table

MOST_ROWS = 100_000  # that pictures and checks look at
MOST_SMOOTHED = 2_000  # for a density, which compares each row with all that it holds
NOUNS = {"mixture": "group", "classifier": "class", "chain": "state"}


@dataclass(frozen=True, eq=False)
class ReportContext:
    model: Any
    data: Dataset | None = None
    test: Evaluation | None = None  # on held-out rows
    goodness: GoodnessOfFit | None = None
    named: Mapping[str, str] = field(default_factory=dict)  # the arguments besides X, as Python
    is_thorough: bool = False  # whether there is time for inference, as a notebook has not

    @classmethod
    def of(cls, model: Any, X: Any, y: Any = None, **arguments: Any) -> Self:
        """X may lack the true values, which only some pictures need."""
        fitted = model._fitted
        if X is None:
            return cls(model)
        table = Table(X)
        target = getattr(fitted, "target", None) or getattr(model, "target", None)
        if is_classifier(model) and y is None:
            y = arguments.pop("labels", None)
        if (
            not is_classifier(model)
            and arguments.get("labels") is None
            and isinstance(fitted, StateFit)
            and target in table.places
        ):
            arguments["labels"] = target
        has_truth = y is not None or target in table.places
        if is_regressor(model) and not has_truth:
            y = np.full(table.n_rows, np.nan)
        return cls(model, Dataset.of(model, X, y, **arguments, is_fitted=True, classify=has_truth))

    @property
    def fitted(self) -> Any:
        return self.model._fitted

    @property
    def record(self) -> Any:
        return getattr(self.fitted, "record", None)

    @cached_property
    def kind(self) -> str:
        if is_classifier(self.model) or is_regressor(self.model):
            return "classifier" if is_classifier(self.model) else "regression"
        kinds = {HMMFit: "chain", NetworkFit: "network", DensityFit: "density"}
        return kinds.get(type(self.fitted), "mixture")

    @property
    def selection(self) -> Any:
        """The result of `select` that chose this very fit."""
        fitted, found = getattr(self.model, "_chosen", (None, None))
        return found if fitted is self.fitted else None

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {column.name: column for column in used(self.fitted.columns)}

    def among(self, asked: Any, choices: list[str], what: str) -> list[str]:
        """The columns that the user `asked` for, or else all the choices."""
        if asked is None:
            return choices
        keys = asked if np.iterable(asked) and not isinstance(asked, str) else [asked]
        names = [f"x{k}" if isinstance(k, int) and not self.fitted.named else str(k) for k in keys]
        for name in (name for name in names or [""] if name not in choices):
            raise unknown(what, name, choices)
        return list(dict.fromkeys(names))

    @property
    def hidden(self) -> list[str]:
        return self.fitted.graph.named(self.fitted.graph.hidden) if self.kind == "network" else []

    @cached_property
    def focus(self) -> str | None:
        """A network's category of most interest: the target, or hidden, or best connected."""
        graph, target = self.fitted.graph, self.model.target
        ranked = sorted(
            graph.categories,
            key=lambda node: (
                graph.names[node] == target,
                node in graph.hidden,
                len(graph.parents[node]) + len(graph.children[node]),
            ),
        )
        return graph.names[ranked[-1]] if ranked and any(graph.parents) else None

    def held(self, name: str) -> Floats:
        """A column of the rows that a density holds."""
        return np.asarray(self.fitted.model.points.values[:, list(self.columns).index(name)])

    # Models with states

    @cached_property
    def entries(self) -> Entries:
        return keyed(self.fitted.model.entries())

    @property
    def noun(self) -> str:
        return NOUNS[self.kind]

    @cached_property
    def names(self) -> list[str]:
        """Of the states. A bare number gets its noun."""
        noun = capital(self.noun)
        return [short(x, 32) if isinstance(x, str) else f"{noun} {x}" for x in self.fitted.states]

    @cached_property
    def parameters(self) -> pl.DataFrame:
        return to_polars(self.model.parameters())

    @property
    def has_intervals(self) -> bool:
        return "low" in self.parameters.columns

    @cached_property
    def estimates(self) -> dict[Any, Floats]:
        """By part and column, (4, states, slots): values, both ends, and boundary flags."""
        table, model, found, start = self.parameters, self.fitted.model, {}, 0
        names = "value", "low", "high", "boundary"
        numbers = np.array(
            [table.get_column(name, default=pl.zeros(len(table), eager=True)) for name in names],
            float,
        )
        if self.kind == "network":
            entries = [own for node in model.graph.listed for own in node_entries(model, node)]
        else:
            entries = model.entries()
        for part, column, _, values in entries:
            found[part, column] = numbers[:, start : start + values.size].reshape(4, *values.shape)
            start += values.size
        return found

    @property
    def is_bayesian(self) -> bool:
        return getattr(self.model, "estimate", None) == "bayes" and self.record is not None

    # Rows

    @property
    def whole(self) -> Dataset:
        if self.data is None:
            raise SoftcountError("This plot shows rows. Pass them, as in plot(kind, X).")
        return self.data

    @cached_property
    def rows(self) -> Dataset:
        """All of a small table; of a large one a random part, or in sequences the first part."""
        data, most = self.whole, MOST_SMOOTHED if self.kind == "density" else MOST_ROWS
        if len(data) <= most or data.sequences is not None:
            return data.take(np.arange(min(len(data), most)))
        return data.take(spread(len(data), most))

    @property
    def which_rows(self) -> str:
        assert self.data
        if len(self.rows) == len(self.data):
            return f"the {len(self.data):,} rows" if len(self.data) > 1 else "the one row"
        if self.kind == "chain":
            return f"the first {len(self.rows):,} rows"
        return f"a random {len(self.rows):,} of the rows"

    def table_of(self, data: Dataset) -> Table:
        fitted = self.fitted
        return match(Table(data.source), fitted.columns, fitted.named, type(self.model).__name__)

    @cached_property
    def table(self) -> Table:
        return self.table_of(self.rows)

    def numbers(self, name: str, table: Table | None = None) -> Floats:
        return (table or self.table).floats(name)

    @cached_property
    def has_truth(self) -> bool:
        return self.data is not None and self.data.y is not None and self.data.y.count() > 0

    def require_truth(self) -> pl.Series:
        """The true values of `rows`, for a plot that cannot do without them."""
        if (y := self.rows.y) is None or not self.has_truth:
            raise SoftcountError("This plot needs the true values. Give them as y=, or in X.")
        return y

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """On the rows, if they have true values of a kind that the model can be judged on."""
        if not self.has_truth or (self.rows.node and not self.columns[self.rows.node].levels):
            return None
        return judge(self.model, self.rows)

    @cached_property
    def beliefs(self) -> Floats:
        """(rows, states)."""
        return np.asarray(self.model.predict_proba(self.rows.source, **self.rows.order))

    @cached_property
    def is_training(self) -> bool:
        """Whether the rows are as many as those of the fit, and score alike."""
        data, record = self.data, self.record
        if data is None or record is None or len(data) != record.n_rows:
            return False
        lacks_truth = self.kind in ("classifier", "regression") and not self.has_truth
        if self.is_bayesian or data.labels is not None or lacks_truth:  # their scores would differ
            return bool(data.row_weights.sum() >= record.weight * (1 - 1e-9))
        with kept_notices():
            y = data.y if self.has_truth else None
            total = self.model._totals(data.source, y, data.weights, **_lengths(self, data))[0]
        return bool(np.isclose(total, record.log_likelihood, rtol=1e-6))


def _lengths(subject: ReportContext, data: Dataset) -> dict[str, Any]:
    return {"lengths": data.order.get("lengths")} if subject.kind == "chain" else {}


def spread(count: int, most: int) -> Integers:
    """At most so many positions, in order, and the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
