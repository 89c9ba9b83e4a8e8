"""Parameters as keywords, as `from_parameters` and `fixed` take them.

A parameter's axis decides the form of its values. They go by state, or in a network by the setting
of a node's discrete parents.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing, unknown
from softcount.families.entries import Entry
from softcount.families.parameters import Axis, Parameter, Role
from softcount.families.roles import term_of
from softcount.formats.vocabulary import CATEGORICAL, Vocabulary, is_variance
from softcount.models.network.graph import Graph
from softcount.tables.columns import Column, Index, Label, as_label
from softcount.tables.containers import by_label, is_pandas

# Keywords are read in this order, in which a model that is specified by hand lists its columns.
READING_ORDER = (Axis.NONE, Axis.COLUMN, Axis.TERM, Axis.LEVEL, Axis.STATE)


def as_numbers(values: Any, what: str) -> Floats:
    """Make an array of floats, or say that `what` must be one."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise SoftcountError(f"{what} must be numbers, in rows of equal length.") from error


# By state


def state_entries(
    given: Mapping[str, Any],
    vocabulary: Vocabulary,
    states: Sequence[Label],
    columns: Sequence[Column] = (),
    covariance: str | None = None,
) -> list[Entry]:
    """Read keywords as entries, with NaN for None. Arrays follow the order of any `columns`."""
    vocabulary.require_keywords(given)
    entries = [
        _latent_entry(parameter, given[parameter.keyword], states)
        for parameter in vocabulary.latent
        if parameter.keyword in given
    ]
    layout = _ArrayLayout(vocabulary, columns)
    levels = {column.name: column.levels for column in columns}
    for keyword in _in_reading_order(given, vocabulary):
        values, meaning = given[keyword], partial(vocabulary.meaning, keyword)
        match meaning().axis:
            case Axis.NONE:
                for name, numbers in layout.by_column(keyword, values).items():
                    entries.append(_vector(meaning(name), name, numbers, states))
            case Axis.COLUMN:
                names = layout.names(keyword)
                entries += _matrices(meaning(), values, names, len(states), covariance, vocabulary)
            case Axis.TERM:
                for name, terms in _items(keyword, values, "by response: {'y': {'x': [1, -1]}}"):
                    entries.append(_coefficients(meaning(name), name, terms, states))
            case _:
                for name, table in _items(keyword, values, "from column to table"):
                    entries.append(_table(meaning(name), name, table, states, levels.get(name, ())))
    return entries


def _in_reading_order(given: Mapping[str, Any], vocabulary: Vocabulary) -> list[str]:
    def rank(keyword: str) -> tuple[int, bool]:
        parameter = vocabulary.meaning(keyword)
        return READING_ORDER.index(parameter.axis), parameter.role is not Role.INTERCEPT

    return sorted((keyword for keyword in vocabulary.column_keywords if keyword in given), key=rank)


def _items(keyword: str, values: Any, form: str) -> list[tuple[str, Any]]:
    if not isinstance(values, Mapping):
        raise SoftcountError(f"{keyword} must be a dict {form}.")
    return [(str(name), item) for name, item in values.items()]


class _ArrayLayout:
    """Which columns an array runs over: those known, or else those that a keyword named first."""

    def __init__(self, vocabulary: Vocabulary, columns: Sequence[Column]) -> None:
        self.vocabulary = vocabulary
        self.responses = [column.name for column in columns if column.is_response]
        self.by_kind: dict[str, list[str]] = defaultdict(list)
        for column in columns:
            if column.is_plain:
                self.by_kind[column.kind.name].append(column.name)

    def names(self, keyword: str) -> list[str]:
        """Give the list of the keyword's columns, which is empty until they are known."""
        meanings = self.vocabulary.column_keywords[keyword]
        kind, parameter = next(iter(meanings.items()))
        if kind.is_gaussian:
            only_responses = self.responses and not self.by_kind[kind.name]
            if parameter.role is Role.INTERCEPT or (is_variance(parameter) and only_responses):
                return self.responses
        lists = [self.by_kind[kind.name] for kind in meanings]
        return next((names for names in lists if names), lists[0])

    def by_column(self, keyword: str, values: Any) -> Mapping[str, Any]:
        """Read a dict by column, or a (states, columns) array."""
        names, values = self.names(keyword), by_label(values)
        if isinstance(values, Mapping):
            found = {str(name): numbers for name, numbers in values.items()}
        else:
            array = as_numbers(values, keyword)
            if array.ndim == 1:
                array = array[:, None]
            if array.ndim != 2 or (names and array.shape[1] != len(names)):
                raise SoftcountError(
                    f"{keyword} must be a dict by column, or an array of states by columns."
                )
            unnamed = [f"x{place}" for place in range(array.shape[1])]
            found = dict(zip(names or unnamed, array.T, strict=True))
        if not names:
            kinds, first = (
                self.vocabulary.kinds,
                next(iter(self.vocabulary.column_keywords[keyword])),
            )
            names.extend(name for name in found if kinds.get(name, first).name == first.name)
        return found


def _latent_entry(parameter: Parameter, values: Any, states: Sequence[Label]) -> Entry:
    match parameter.axis:
        case Axis.STATE:
            return _transitions(parameter, values, states)
        case Axis.TERM:
            return _coefficients(parameter, None, values, states)
    return _vector(parameter, None, values, states)


def _per_state(values: Any, states: Sequence[Label], what: str) -> list[Any]:
    """Read a list in the states' order, or a dict by state. A state left out gets None."""
    values = by_label(values)
    if isinstance(values, Mapping):
        index, result = Index(states), [None] * len(states)
        for state, value in values.items():
            place = index.find(as_label(state))
            if place < 0:
                raise unknown(f"state, in {what},", state, states)
            result[place] = value
        return result
    listed = list(values) if np.iterable(values) else []
    if len(listed) != len(states):
        raise SoftcountError(f"{what} needs one value for each of the states {listing(states)}.")
    return listed


def _vector(
    parameter: Parameter, column: str | None, values: Any, states: Sequence[Label]
) -> Entry:
    if column is not None:
        what = f"The {parameter.name} of {column!r}"
    elif parameter.keyword == parameter.name:
        what = f"The list of {parameter.name} probabilities"
    else:
        what = f"The list of {parameter.keyword}"
    numbers = as_numbers(_per_state(values, states, what), what)
    if numbers.ndim != 1:
        raise SoftcountError(f"{what} needs one number per state.")
    return Entry(parameter.name, column, None, numbers[:, None])


def _transitions(parameter: Parameter, given: Any, states: Sequence[Label]) -> Entry:
    """Read a matrix, or dicts by state in which a transition that is left out has probability 0."""
    what = f"The table of {parameter.keyword}"
    rows: list[list[Any]] = []
    if is_pandas(given):  # whose dict would go by column
        given = given.T
    for row in _per_state(given, states, what):
        if row is None:
            rows.append([None] * len(states))
            continue
        cells: list[Any] = _per_state(row, states, f"Each row of {what.lower()}")
        rows.append([cell or 0 for cell in cells] if isinstance(row, Mapping) else cells)
    values = as_numbers(rows, what)
    if values.ndim != 2:
        raise SoftcountError(f"{what} needs one number for each pair of states.")
    return Entry(parameter.name, None, tuple(range(len(states))), values)


def _table(
    parameter: Parameter, column: str, table: Any, states: Sequence[Label], known: Sequence[Label]
) -> Entry:
    """Read {level: [per state]}, or per state {level: p} or a list in the levels' order."""
    part, what = parameter.name, f"The {parameter.name} of {column!r}"
    if isinstance(table, Mapping) and not any(isinstance(row, Mapping) for row in table.values()):
        values = as_numbers([_per_state(row, states, what) for row in table.values()], what)
        return Entry(part, column, tuple(map(as_label, table)), values.T.reshape(len(states), -1))
    rows = _per_state(table, states, what)
    if all(row is None or isinstance(row, Mapping) for row in rows):
        levels = list(dict.fromkeys(level for row in rows for level in row or ()))
        cells = [[row.get(level, 0) if row else None for level in levels] for row in rows]
        return Entry(part, column, tuple(map(as_label, levels)), as_numbers(cells, what))
    values = as_numbers(rows, what)
    if values.ndim != 2 or (known and len(known) != values.shape[1]):
        raise SoftcountError(f"{what} needs, per state, one number for each level.")
    return Entry(part, column, known or tuple(range(values.shape[1])), values)


def _coefficients(
    parameter: Parameter, column: str | None, given: Any, states: Sequence[Label]
) -> Entry:
    """Read {number: [per state], category: {level: [per state]}}."""
    if not isinstance(given, Mapping) or not given:
        owner = "" if column is None else f", for {column!r}"
        raise SoftcountError(
            f"{parameter.keyword} must be a dict by column, such as {{'x': [1, -1]}}{owner}."
        )
    rows: dict[str, Any] = {}
    for name, values in given.items():
        if isinstance(values, Mapping) and any(np.iterable(row) for row in values.values()):
            rows |= {term_of(str(name), as_label(level)): row for level, row in values.items()}
        else:
            rows[term_of(str(name), None)] = values
    by_term = [_vector(parameter, term, row, states).values for term, row in rows.items()]
    return Entry(parameter.name, column, tuple(rows), np.hstack(by_term))


def _matrices(
    parameter: Parameter,
    given: Any,
    names: Sequence[str],
    n_states: int,
    covariance: str | None,
    vocabulary: Vocabulary,
) -> list[Entry]:
    """Read covariances in any of scikit-learn's four shapes."""
    array, size = as_numbers(given, parameter.keyword), len(names)
    is_ambiguous = array.shape == (n_states, size) == (size, size) and size > 1
    if is_ambiguous and covariance not in ("tied", "diag"):
        raise SoftcountError(
            "These covariances could be 'tied' or 'diag'. Say which with covariance=."
        )
    if array.shape == (size, size) and (covariance == "tied" or n_states != size):
        array = np.broadcast_to(array, (n_states, size, size))
    if array.shape == (n_states, size, size):
        return [
            Entry(parameter.name, name, tuple(names), array[:, place])
            for place, name in enumerate(names)
        ]
    if array.shape not in ((n_states,), (n_states, size)):
        raise SoftcountError(
            f"{parameter.keyword} has shape {array.shape}, but should be {(n_states, size, size)} "
            f"for 'full', {(size, size)} for 'tied', {(n_states, size)} for 'diag' or "
            f"({n_states},) for 'spherical'."
        )
    variance = next(filter(is_variance, vocabulary.gaussian))
    array = np.broadcast_to(array.reshape(n_states, -1), (n_states, size))
    return [
        Entry(variance.name, name, None, array[:, place, None]) for place, name in enumerate(names)
    ]


# By the setting of a node's parents


def by_node(
    given: Mapping[str, Any], vocabulary: Vocabulary
) -> Iterator[tuple[Parameter, str, Any]]:
    """Go through a network's keywords, as a parameter, a node's name and its numbers."""
    vocabulary.require_keywords(given)
    for keyword, tables in given.items():
        for name, table in _items(keyword, tables, "from node to its numbers"):
            yield vocabulary.meaning(keyword, name), name, table


def node_entries(given: Mapping[str, Any], graph: Graph) -> list[Entry]:
    """Read a network's keywords as entries, with NaN where a dict leaves a setting out."""
    vocabulary, entries = Vocabulary.of_nodes().knowing(graph.nodes), []
    for parameter, name, table in by_node(given, vocabulary):
        if name not in graph.places:
            raise unknown("node", name, graph.places)
        node = graph.places[name]
        column = graph.nodes[node]
        if parameter not in vocabulary.parameters(column.kind):
            raise SoftcountError(
                f"{name!r} is of kind {column.kind.name!r}, so it has no {parameter.name}."
            )
        if parameter.axis is Axis.TERM:
            entries += _node_coefficients(parameter, graph, node, table)
        else:
            levels = column.levels if parameter.axis is Axis.LEVEL else None
            values = _by_setting(graph, node, table, len(levels) if levels else 1)
            entries.append(Entry(parameter.name, name, levels, values))
    return entries


def fixed_node_entries(fixed: Mapping[str, Any], graph: Graph) -> list[Entry]:
    """Read a network's `fixed` dict, which goes by keyword or else by categorical node."""
    vocabulary = Vocabulary.of_nodes().knowing(graph.nodes)
    in_use = {p.keyword for column in graph.nodes for p in vocabulary.parameters(column.kind)}
    keywords = fixed.keys() & vocabulary.keywords
    if not keywords & in_use and keywords <= graph.places.keys():
        fixed = {vocabulary.parameters(CATEGORICAL)[0].keyword: fixed}
    return node_entries(fixed, graph)


def _node_coefficients(parameter: Parameter, graph: Graph, node: int, table: Any) -> list[Entry]:
    name, parents = graph.names[node], graph.named(graph.reals_of(node)[:-1])
    if not isinstance(table, Mapping) or set(map(str, table)) != set(parents):
        raise SoftcountError(
            f"The {parameter.keyword} of {name!r} must be a dict by its real parents: "
            f"{listing(parents) or 'it has none'}."
        )
    if not parents:
        return []
    values = np.hstack([_by_setting(graph, node, numbers, 1) for numbers in table.values()])
    return [Entry(parameter.name, name, tuple(map(str, table)), values)]


def _by_setting(graph: Graph, node: int, table: Any, width: int) -> Floats:
    """Make a (settings, width) array of an array, or of a dict by the parents' setting."""
    parents, what = graph.discrete_parents(node), f"The parameters of {graph.names[node]!r}"
    result = np.full((graph.n_settings(node), width), np.nan)
    if not isinstance(table, Mapping):
        array = as_numbers(table, what)
        by_parent = (*(graph.sizes[parent] for parent in parents), width)
        shapes = [tuple(size for size in shape if size > 1) for shape in (by_parent, result.shape)]
        if array.ndim and array.squeeze().shape not in shapes:
            raise SoftcountError(
                f"{what} have shape {array.shape}, not {by_parent}: an axis for each of the "
                f"parents {listing(graph.named(parents))}, then the node's own."
            )
        result.ravel()[:] = array.ravel()
        return result
    strides = graph.strides(parents)
    for key, row in (table if parents else {(): table}).items():
        labels = key if isinstance(key, tuple) else (key,)
        numbers = as_numbers(_in_level_order(graph.nodes[node], row), what).ravel()
        if len(labels) != len(parents) or len(numbers) != width:
            raise SoftcountError(
                f"{what} need a level for each of {listing(graph.named(parents))} as a key, and "
                f"{width} numbers as its value; see {key!r}."
            )
        setting = sum(
            _level_place(graph.nodes[parent], label) * strides[parent]
            for parent, label in zip(parents, labels, strict=True)
        )
        result[setting] = numbers
    return result


def _in_level_order(column: Column, row: Any) -> Any:
    """Make a list of a dict by level, in which a level that is left out has probability 0."""
    if not isinstance(row, Mapping):
        return row
    by_place = {_level_place(column, level): value for level, value in row.items()}
    return [by_place.get(place, 0.0) for place in range(len(column.levels))]


def _level_place(column: Column, label: Any) -> int:
    place = column.index.find(as_label(label))
    if place < 0:
        raise unknown(f"level of {column.name!r} called", label, column.levels)
    return place
