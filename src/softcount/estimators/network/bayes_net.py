"""`BayesNet`: a Bayesian network over a table's columns, with hidden nodes and gaps."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from softcount.arrays import Floats
from softcount.errors import SoftcountError
from softcount.estimators import answers, memory
from softcount.estimators.averaged import Averaged
from softcount.estimators.by_parts import by_parts, summed
from softcount.estimators.inputs import Inputs, account
from softcount.estimators.network import batches, exchange, nodes, views
from softcount.estimators.network.answers import Case, cells_of, node_of
from softcount.estimators.network.training import Training
from softcount.estimators.summary import Summary
from softcount.families.distribution import Distribution
from softcount.formats import tidy
from softcount.formats.document import Document
from softcount.learning import settings
from softcount.models.network.inference import Engine
from softcount.models.network.labelled import NetworkFit, unseen_settings
from softcount.tables.columns import Label
from softcount.tables.decoding import in_library, label_array
from softcount.tables.table import Table

Given = Mapping[Any, Any] | None
MOST_SAMPLES = 100_000_000


class BayesNet(Training, Averaged[NetworkFit]):
    """A Bayesian network of category, linear-Gaussian and Poisson nodes.

    Parameters
    ----------
    structure : text such as "a -> b, c; b -> d", a list of (parent, child) pairs, or a file.
    hidden : a dict from each node that has no column to its number of states, or their list.
    states : a dict from node to all its levels, which the data may lack.
    tied : groups of nodes that share one table.
    search : "chow-liu", "tan" or "hill-climb", to find the arcs among all the columns.
    criterion, required, forbidden, max_parents : a search's score, "bic" or "bdeu", and its rules.
    target : the class of "tan", and the node that `predict` answers for by default.
    columns : a dict of column to kind, or one kind for all. Others are inferred from their values.
    estimate : "map" adds one pseudo-row to each table; "ml" is plain maximum likelihood; "bayes"
        keeps the posterior and averages over it.
    smoothing, prior : Laplace's k, or a `BDeu` or `Expert`, in place of that pseudo-row. `prior`
        may also be a dict from node to a typed prior, or to a list with one per parents' setting.
    fixed : tables to hold: a dict of values, or a list of nodes to take from `start`.
    memory : the most that exact inference may take, such as "2GB"; None for half the machine's.
        Also the budget for a file, as in `Mixture`.
    checkpoint, n_init, max_iter, tol, accelerate, random_state, n_jobs, progress : as in `Mixture`.
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        hidden: Mapping[Any, Any] | None = None,
        states: Mapping[Any, Sequence[Any]] | None = None,
        tied: Sequence[Sequence[Any]] | None = None,
        search: str | None = None,
        criterion: str = "bic",
        required: Any = None,
        forbidden: Any = None,
        max_parents: int | None = None,
        target: Any = None,
        columns: Any = None,
        estimate: str = "map",
        smoothing: float | None = None,
        prior: Any = None,
        fixed: Any = None,
        n_init: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-10,
        accelerate: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
        memory: int | str | None = None,
        checkpoint: Any = None,
        progress: bool = False,
    ) -> None:
        self.structure = structure
        self.hidden = hidden
        self.states = states
        self.tied = tied
        self.search = search
        self.criterion = criterion
        self.required = required
        self.forbidden = forbidden
        self.max_parents = max_parents
        self.target = target
        self.columns = columns
        self.estimate = estimate
        self.smoothing = smoothing
        self.prior = prior
        self.fixed = fixed
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.checkpoint = checkpoint
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        start: Any = None,
    ) -> Self:
        """Learn the tables, and with `search` the arcs too.

        `y` is ignored. `labels` holds known states of the one hidden node, with gaps. It and
        `sample_weight` may name a column of X. `start` is a network, or its file, to begin EM at.
        """
        self._fit(X, labels, sample_weight, start)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        forget: float = 0.0,
    ) -> Self:
        """Add rows to the present graph. Earlier rows keep their counts, soft ones too.

        `forget` is the share of their weight that they lose first.
        """
        self._fit_more(X, labels, sample_weight, forget)
        return self

    def merge(self, other: Self) -> Self:
        """Add the counts of a network with the same arcs. Exact if neither's rows had gaps."""
        self._merge(other)
        return self

    @classmethod
    def from_parameters(cls, table: Any = None, **given: Any) -> Self:
        """A network from the table that `parameters()` gives, or from a structure and keywords.

        The keywords are `probabilities`, `intercepts`, `coefficients`, `variances` and `rates`;
        see docs/networks.md. Any other keyword is an argument of the class.
        """
        return exchange.from_parameters(cls, table, given)

    # Results

    @property
    def edges_(self) -> list[tuple[str, str]]:
        """The arcs, as (parent, child)."""
        parents = self._fitted.graph.parents_by_name()
        return [(parent, child) for child, own in parents.items() for parent in own]

    @property
    def states_(self) -> dict[str, list[Label]]:
        """Each category's levels, in the order of the columns of `predict_proba`."""
        graph = self._fitted.graph
        categories = (graph.nodes[node] for node in graph.listed if node in graph.categories)
        return {column.name: list(column.levels) for column in categories}

    @property
    def unseen_(self) -> dict[str, list[dict[str, Label]]]:
        """By node, the settings of its parents that the training rows never showed."""
        graph, result = self._fitted.graph, {}
        for node, places in unseen_settings(self._fitted).items():
            names, every = (
                graph.named(graph.discrete_parents(node)),
                graph.settings(graph.discrete_parents(node)),
            )
            levels = list(every)
            result[graph.names[node]] = [dict(zip(names, levels[at], strict=True)) for at in places]
        return result

    def table(self, node: Any) -> Any:
        """A node's parameters for each setting of its parents, with the `rows` behind them."""
        network = self._fitted
        return in_library(views.table(network, node_of(network, node)), network.library)

    def _table_of(self, model: Any) -> Any:
        return tidy.parameter_table(replace(self._fitted, model=model))

    def summary(self) -> Summary:
        """What was read, how the fit went, and each node's table, as text."""
        return views.summarize(self._fitted)

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {"edges": self.edges_, "states": self.states_}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write BIF, XMLBIF, NET, XDSL or DOT by extension, and otherwise all of it as JSON."""
        exchange.save(self, path)

    def _restore(self, document: Document) -> None:
        super()._restore(document)
        exchange.restore(self, document)

    # Questions about one case

    @contextmanager
    def _engine(self) -> Iterator[Engine]:
        with self._threads() as threads:
            yield Engine(self._fitted.model, memory.limit(self.memory), threads)

    def _answers(
        self, case: Case, questions: list[tuple[int, ...]], method: str, count: int, seed: Any
    ) -> list[Distribution]:
        if settings.one_of("method", method, ("exact", "sampling")) == "exact":
            return case.exact(questions)
        most = min(MOST_SAMPLES, case.engine.memory // (16 * len(self._fitted.graph.nodes)))
        count = settings.whole("n_samples", count, 2, max(most, 100_000))
        return case.sampled(questions, count, self._generator(seed))

    def query(
        self,
        target: Any,
        given: Given = None,
        *,
        method: str = "exact",
        n_samples: int = 100_000,
        random_state: Any = None,
    ) -> Distribution:
        """The distribution of a node, or jointly of a list of categories, given the findings.

        `method="sampling"` needs no junction tree, and its answer has a `standard_error`.
        """
        with self._engine() as engine:
            case = Case.of(self._fitted, engine, given)
            return self._answers(case, [case.targets(target)], method, n_samples, random_state)[0]

    def marginals(
        self,
        given: Given = None,
        *,
        method: str = "exact",
        n_samples: int = 100_000,
        random_state: Any = None,
    ) -> dict[str, Distribution]:
        """`query` for every node that is not given, in one pass."""
        with self._engine() as engine:
            case = Case.of(self._fitted, engine, given)
            questions: list[tuple[int, ...]] = [(node,) for node in case.open_nodes()]
            found = self._answers(case, questions, method, n_samples, random_state)
        return {answer.name: answer for answer in found}

    def most_probable(self, given: Given = None) -> dict[str, Any]:
        """The likeliest joint setting of the categories that are not given.

        Numeric nodes that are not given are integrated out, and then set to their means.
        """
        with self._engine() as engine:
            return Case.of(self._fitted, engine, given).most_probable()

    def log_probability(self, given: Given) -> float:
        """The log probability of the findings: a density, if any is real."""
        with self._engine() as engine:
            return float(engine.scores(Case.of(self._fitted, engine, given).row())[0])

    def probability(self, given: Given) -> float:
        """The probability of the findings. For hundreds of them, use `log_probability`."""
        return float(np.exp(self.log_probability(given)))

    def sample(self, n: int = 1, random_state: Any = None, *, given: Given = None) -> Any:
        """A table of `n` rows of all nodes, hidden ones too, drawn exactly given the findings."""
        network = self._fitted
        count = settings.whole("n", n, 0, memory.limit(None) // (8 * len(network.graph.nodes)))
        with self._engine() as engine:
            case = Case.of(network, engine, given)
            scores, values = engine.draw(case.row(), self._generator(random_state), count)
            case.require_possible(scores[0])
        graph = network.graph
        cells = {graph.names[node]: cells_of(network, values, node) for node in graph.listed}
        return in_library(pl.DataFrame(cells), network.library)

    # Answers for each row of a table

    @by_parts
    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """The log probability of what each row shows."""
        with self._engine() as engine:
            table = nodes.matched(Table(X), self._fitted)
            return engine.scores(nodes.encoded(table, self._fitted.graph, engine.threads)[0])

    @summed("No row shows anything to score.")
    def _totals(self, X: Any, y: Any, sample_weight: Any) -> tuple[float, float, float]:
        graph, inputs = self._fitted.graph, Inputs.of(X, None, sample_weight)
        with self._engine() as engine:
            table = nodes.matched(inputs.table, self._fitted)
            rows = replace(nodes.encoded(table, graph, engine.threads)[0], weights=inputs.weights)
            weights = account(graph.groups, rows, engine.threads)[0].weights
            total = (weights * engine.scores(rows)).sum()
        return float(total), float(weights.sum()), float(inputs.weights.sum())

    def _target(self, target: Any) -> int:
        if target is None and self.target is None:
            raise SoftcountError(
                "Name the node to predict as the target: target= in Python, or --target."
            )
        return node_of(self._fitted, self.target if target is None else target)

    @by_parts
    def predict_proba(self, X: Any, target: Any = None) -> Floats:
        """(rows, the target's states): its posterior given the other cells of each row."""
        network, node = self._fitted, self._target(target)
        with self._engine() as engine:
            return batches.posterior(network, engine, nodes.matched(Table(X), network), node)

    @by_parts
    def predict(self, X: Any, target: Any = None) -> NDArray[Any]:
        """The target's most probable state, or a real one's mean, given each row's other cells."""
        network, node = self._fitted, self._target(target)
        if node in network.graph.reals:
            with self._engine() as engine:
                return batches.means(network, engine, nodes.matched(Table(X), network), node)
        levels = network.graph.nodes[node].levels
        return np.asarray(label_array(levels)[self.predict_proba(X, target).argmax(axis=1)])

    def _predictions(self, X: Any) -> dict[str, Any]:
        if not (levels := self._fitted.graph.nodes[self._target(None)].levels):
            return {"prediction": self.predict(X)}
        chances = self.predict_proba(X)
        return answers.predictions(levels, chances.argmax(axis=1), chances)

    @by_parts
    def impute(self, X: Any, draw: bool = False, *, random_state: Any = None) -> Any:
        """A copy of X with its empty cells filled, given the rest of each row.

        The best value is a cell's own most probable level, or its mean (rounded, for a count).
        With `draw`, a row's gaps are one joint draw; vary `random_state` for multiple imputation.
        """
        network, random = self._fitted, self._generator(random_state) if draw else None
        with self._engine() as engine:
            return batches.impute(network, engine, nodes.matched(Table(X), network), random)

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        log_likelihood, _, weight = self._totals(X, None, sample_weight)
        return log_likelihood / weight
