"""A fitted network reads tables, and answers questions in the user's labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from softcount import checks
from softcount.arrays import Flags, Floats, Values
from softcount.errors import SoftcountError, counted, notice, unknown
from softcount.families.distribution import Distribution
from softcount.families.entries import Entry, keyed
from softcount.models.fit import AnyInputs, Completion, ProductFit, prediction_columns
from softcount.models.network.encoding import as_stored, encode_nodes, node_columns
from softcount.models.network.entries import all_entries, for_representatives, node_entries
from softcount.models.network.graph import REALS, Graph
from softcount.models.network.inference import ExactInference, Filled
from softcount.models.network.model import NetworkModel
from softcount.models.network.queries import Case
from softcount.models.network.resampling import NetworkSample
from softcount.models.network.triangulation import Scope
from softcount.tables.columns import Column, Label
from softcount.tables.containers import series_of
from softcount.tables.decoding import decode, label_array
from softcount.tables.encoding import Rows, Unseen, stack
from softcount.tables.findings import findings_in, name_for
from softcount.tables.inputs import Encoded, Inputs
from softcount.tables.parts.methods import by_parts
from softcount.tables.resources import WHOLE_MACHINE
from softcount.tables.table import Table
from softcount.threads import Threads
from softcount.types import ColumnKey, Findings, TableLike

MOST_SAMPLES = 100_000_000


@dataclass(frozen=True)
class Sampling:
    """These are the settings of a query by likelihood weighting."""

    n_samples: int
    random: np.random.Generator


@dataclass(frozen=True, eq=False)
class NetworkFit(ProductFit):
    """The `target` is the node to predict by default, and `search` what found the arcs."""

    model: NetworkModel
    search: str | None = field(default=None, kw_only=True)

    model_name = "BayesNet"
    predicts_any_column = True

    @classmethod
    def of(cls, model: NetworkModel) -> Self:
        """Wrap a network that was specified by hand or read from another program's file."""
        graph = model.graph
        columns = graph.columns(node for node in graph.listed if node not in graph.hidden)
        if not columns:
            raise SoftcountError("A network needs a node that is not hidden.")
        return cls(model, columns, named=True)

    @classmethod
    def specified(cls, graph: Graph, entries: Sequence[Entry]) -> Self:
        """Make the network with these parameters, in which tied nodes must agree."""
        if not graph.hidden.issubset(graph.categories):
            raise SoftcountError("Only a category can be hidden.")
        model = NetworkModel.blank(graph).with_entries(keyed(for_representatives(entries, graph)))
        taken = keyed(all_entries(model))
        for entry in entries:
            if graph.places[str(entry.column)] not in graph.sharing:
                table = taken[entry.part, entry.column].values
                if not np.allclose(np.sort(entry.values), np.sort(table), 0, 1e-3):
                    raise SoftcountError(f"{entry.column!r} is tied to a node with another table.")
        return cls.of(model)

    # Nodes and their tables

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @cached_property
    def variables(self) -> Sequence[Column]:
        return self.graph.columns(self.graph.listed)

    @property
    def hidden_columns(self) -> Sequence[str]:
        return self.graph.named(sorted(self.graph.hidden))

    def arcs(self) -> list[tuple[str, str]]:
        parents = self.graph.parents_by_name()
        return [(parent, child) for child in parents for parent in parents[child]]

    def levels(self) -> dict[str, list[Label]]:
        return {node.name: list(node.levels) for node in self.variables if node.is_categorical}

    def variable_name(self, key: object) -> str:
        name = name_for(key, self.named)
        if name not in self.graph.places:
            raise unknown("node", key, self.graph.places)
        return name

    def node_of(self, key: object) -> int:
        return self.graph.places[self.variable_name(key)]

    def target_name(self, key: ColumnKey | None = None) -> str:
        """Name the node that is asked for, or else the default target."""
        if key is None and self.target is None:
            raise SoftcountError(
                "Name the node to predict as the target: target= in Python, or --target."
            )
        return self.variable_name(self.target if key is None else key)

    def node_entries(self, node: int) -> list[Entry]:
        """Return a node's parameters, each with a row for each setting of its discrete parents."""
        return node_entries(self.model, node)

    def node_parameters(self, node: int) -> list[tuple[str, Floats]]:
        """Name each of a numeric node's parameters, and give its value in each setting."""
        return [
            (f"{entry.part}_{entry.levels[at]}" if entry.levels else entry.part, values)
            for entry in self.node_entries(node)
            for at, values in enumerate(entry.values.T)
        ]

    def setting_weights(self, node: int) -> Floats | None:
        """Return the weight of rows that each setting of a node's parents has met, if known."""
        if not self.statistics:
            return None
        if node in self.graph.categories:
            return np.asarray(self.model.cell_counts(self.statistics, node).sum(axis=1))
        return self.model.family(node).observed_rows(self.statistics.parts[self.model.place(node)])

    def unseen_settings(self) -> dict[int, list[int]]:
        """Return by node the settings that have met no row, or in soft counts less than half."""
        graph, record, result = self.graph, self.record, {}
        if record is None:
            return {}
        half_row = 0.5 * min(record.weight / record.n_rows, 1)
        is_soft = graph.hidden or any(record.empty_cells.values())
        for node in graph.listed:
            weights = self.setting_weights(node) if graph.discrete_parents(node) else None
            if weights is not None:
                is_unseen = weights < half_row if is_soft else weights == 0
                result[node] = np.flatnonzero(is_unseen).tolist()
        return {node: settings for node, settings in result.items() if settings}

    def node_table(self, node: int) -> dict[str, pl.Series]:
        """Tabulate a node's parameters, after the settings of its parents and any level of it."""
        graph, n_levels = self.graph, self.graph.sizes[node]
        axes = list(graph.discrete_parents(node))
        if n_levels:
            axes.append(node)
            results = [("probability", self.node_entries(node)[0].values.ravel())]
        else:
            results = self.node_parameters(node)
        weights = self.setting_weights(node)
        if weights is not None:
            results.append(("rows", weights.repeat(n_levels or 1)))
        strides, rows, cells = graph.strides(axes), np.arange(graph.size_of(axes)), {}
        for axis in axes:
            codes = rows // strides[axis] % graph.sizes[axis]
            cells[graph.names[axis]] = series_of(graph.nodes[axis].levels).gather(codes)
        for name, values in results:
            while name in cells:
                name += "_"
            cells[name] = pl.Series(values)
        return cells

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"edges": self.arcs(), "states": self.levels()}

    # Rows in

    def matched(self, inputs: AnyInputs) -> AnyInputs:
        return replace(
            inputs, table=node_columns(inputs.table, self.graph, self.columns, self.named)
        )

    def encode_inputs(self, inputs: Inputs, threads: Threads) -> tuple[Rows, Unseen]:
        return encode_nodes(self.graph, inputs, threads)

    def decode_fills(self, column: Column, values: Values, table: Table) -> pl.Series:
        return as_stored(decode(column, values), table, column.name)

    def refit_sample(self, data: Rows) -> NetworkSample:
        return NetworkSample(self.model, data, self.resources.limit)

    # Answers for each row. One that is impossible is answered as if it were empty.

    @contextmanager
    def _inference(self) -> Iterator[ExactInference]:
        with self.resources.threads() as threads:
            yield ExactInference(self.model, self.resources.limit, threads)

    def row_scores(self, encoded: Encoded) -> Floats:
        with self._inference() as inference:
            return inference.scores(encoded.rows)

    def _rows_without(self, node: int, X: TableLike | Table) -> Rows:
        inputs = self.read(X)
        others = inputs.table.without([self.graph.names[node]])
        return self.encoded(replace(inputs, table=others)).rows

    @by_parts
    def predict_proba(self, X: TableLike | Table, *, target: ColumnKey | None = None) -> Floats:
        """Compute a category's posterior given each row's other cells, as (rows, levels)."""
        graph, node = self.graph, self.node_of(self.target_name(target))
        if node not in graph.categories:
            raise SoftcountError(
                f"{graph.names[node]!r} is not a category. Use query for its distribution, or "
                "impute to fill its empty cells."
            )
        rows = self._rows_without(node, X)
        with self._inference() as inference:
            scores, result = inference.joint(rows, (node,))
            impossible = _impossible_rows(scores)
            if len(impossible):
                result[impossible] = inference.joint(graph.empty_rows(1), (node,))[1]
        return result

    @by_parts
    def predict(self, X: TableLike | Table, *, target: ColumnKey | None = None) -> NDArray[Any]:
        """Find a category's mode, or a Gaussian node's mean, given each row's other cells."""
        graph, node = self.graph, self.node_of(self.target_name(target))
        if node not in graph.reals:
            best = self.predict_proba(X, target=target).argmax(axis=1)
            return np.asarray(label_array(graph.nodes[node].levels)[best])
        rows = self._rows_without(node, X)
        if not len(rows):
            return np.empty(0)
        completed = self._completed(rows, [node], None)
        return np.array(completed[REALS][:, graph.location(node)[1]])

    def class_probabilities(
        self, X: TableLike | Table, target: str | None
    ) -> tuple[Sequence[Label], Floats]:
        probabilities = self.predict_proba(X, target=target)
        return self.levels()[self.target_name(target)], probabilities

    def predictions(self, X: TableLike | Table) -> dict[str, Any]:
        """Give by header the columns that the command line adds to the rows."""
        levels = self.graph.nodes[self.node_of(self.target_name())].levels
        if not levels:
            return {"prediction": self.predict(X)}
        probabilities = self.predict_proba(X)
        return prediction_columns(levels, probabilities.argmax(axis=1), probabilities)

    def complete(
        self, encoded: Encoded, wanted: Mapping[str, Flags], random: np.random.Generator | None
    ) -> Completion:
        positions = np.flatnonzero(np.any(list(wanted.values()), axis=0))
        rows, nodes = encoded.rows[positions], [self.graph.places[name] for name in wanted]
        values = self._completed(rows, nodes, random)
        return Completion(positions, Rows(tuple(values), rows.weights))

    def _completed(
        self, rows: Rows, nodes: list[int], random: np.random.Generator | None
    ) -> list[Values]:
        with self._inference() as inference:

            def fill(rows: Rows) -> Filled:
                return inference.draw(rows, random) if random else inference.best(rows, nodes)

            scores, values = fill(rows)
            impossible = _impossible_rows(scores)
            if not len(impossible):
                return values
            _, substitutes = fill(self.graph.empty_rows(len(impossible)))
        sources = np.arange(len(rows))
        sources[impossible] = len(rows) + np.arange(len(impossible))
        return [stack(pair)[sources] for pair in zip(values, substitutes, strict=True)]

    # Answers for one case

    @contextmanager
    def _case(self, given: Findings | None) -> Iterator[Case]:
        with self._inference() as inference:
            findings = findings_in(given, self.variable_name)
            yield Case(inference, {self.graph.places[name]: x for name, x in findings.items()})

    def _answers(
        self, case: Case, questions: list[Scope], sampling: Sampling | None
    ) -> list[Distribution]:
        if sampling is None:
            return case.exact(questions)
        most = min(MOST_SAMPLES, case.inference.memory // (16 * len(self.graph.nodes)))
        count = checks.whole("n_samples", sampling.n_samples, 2, max(most, 100_000))
        return case.sampled(questions, count, sampling.random)

    def conditional(self, target: str, findings: Findings) -> Distribution:
        return self.query(target, findings)

    def query(
        self, target: Any, given: Findings | None = None, *, sampling: Sampling | None = None
    ) -> Distribution:
        """Compute the distribution of a node, or the joint one of a list of categories."""
        with self._case(given) as case:
            keys = target if isinstance(target, list | tuple) else [target]
            nodes = tuple(map(self.node_of, keys))
            case.check_question(nodes)
            return self._answers(case, [nodes], sampling)[0]

    def conditionals(
        self,
        names: Iterable[str] | None,
        given: Findings | None = None,
        *,
        sampling: Sampling | None = None,
    ) -> dict[str, Distribution]:
        """Compute in one pass the marginals of these nodes, or of all that are not given."""
        with self._case(given) as case:
            nodes = case.missing_nodes() if names is None else map(self.node_of, names)
            answers = self._answers(case, [(node,) for node in nodes], sampling)
        return {answer.name: answer for answer in answers}

    def most_probable(self, given: Findings | None) -> dict[str, Any]:
        with self._case(given) as case:
            return case.most_probable()

    def log_probability(self, given: Findings | None) -> float:
        with self._case(given) as case:
            return float(case.inference.scores(case.row())[0])

    def draw(self, n: int | None, given: Any, random: np.random.Generator) -> Rows:
        """Draw `n` rows of all the nodes, exactly given the findings."""
        count = checks.whole("n", n, 0, WHOLE_MACHINE.limit // (8 * len(self.graph.nodes)))
        with self._case(given) as case:
            scores, values = case.inference.draw(case.row(), random, count)
            case.require_possible(scores[0])
        return Rows(tuple(values), np.broadcast_to(1.0, count))


def _impossible_rows(scores: Floats) -> NDArray[np.intp]:
    """Find the rows that have probability 0, and tell the user of them."""
    rows = np.flatnonzero(np.isinf(scores))
    if len(rows):
        notice(
            f"The network gives probability 0 to {counted(len(rows), 'row')}; such rows get the "
            "answer for an empty row."
        )
    return rows
