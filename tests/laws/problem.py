"""What the laws ask of a model. A kind of model joins them with a subclass of `Problem`."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from oracle import assert_same, numbers_of
from sklearn.base import clone

FEW_STEPS = {"max_iter": 3, "tol": 0, "accelerate": False}
N_DRAWN = int(os.environ.get("SOFTCOUNT_EXAMPLES") or 0)


class Draw(NamedTuple):
    """The size and the settings of a random problem. A model takes those that apply to it."""

    seed: int
    n_rows: int
    n_states: int
    gaps: float
    estimate: str

    def __str__(self):
        return "-".join(map(str, self))


def draws(estimates=("ml", "map")):
    """Two problems, one without gaps; or at full strength four, and SOFTCOUNT_EXAMPLES more."""
    first, last = estimates[0], estimates[-1]
    found = [Draw(2, 83, 3, 0.0, first), Draw(1, 97, 3, 0.25, last)]
    if N_DRAWN:
        found += [Draw(0, 70, 2, 0.25, first), Draw(3, 130, 2, 0.05, last)]
    random = np.random.default_rng(0)
    for seed in range(4, 4 + N_DRAWN):
        n_rows, n_states = random.integers(70, 131), random.integers(2, 4)
        gaps, estimate = random.choice([0.25, 0.0, 0.05]), estimates[seed % len(estimates)]
        found.append(Draw(seed, int(n_rows), int(n_states), float(gaps), estimate))
    return found


@dataclass(frozen=True)
class Problem:
    """An unfitted model, and rows for it. Weights go by unit, which is a row or a sequence."""

    template: object
    table: pl.DataFrame
    weights: np.ndarray | None
    labels: list | None = None
    start: object = None

    rounding = 1e-14  # of a log probability

    # Fitting

    def model(self, **settings):
        return clone(self.template).set_params(**settings)

    @property
    def arguments(self):
        """What `fit` and `partial_fit` take beside the table."""
        return {"sample_weight": self.weights}

    def fit(self, **settings):
        start = {} if self.start is None else {"start": self.start}
        return self.model(**settings).fit(self.table, **self.arguments, **start)

    @cached_property
    def fitted(self):
        """The laws share this fit, so they must not change it."""
        return self.fit()

    def fit_to_save(self):
        return self.fit()

    def fragile_fits(self):
        """Further fits in which a NaN could well arise."""
        return []

    def histories(self):
        """The objectives of plain and of accelerated EM."""
        for accelerate in False, True:
            history = self.fit(max_iter=20, accelerate=accelerate).history_
            assert len(history) == 21
            assert history[-1] > history[0] or self.starts_at_the_best
            yield history

    @property
    def starts_at_the_best(self):
        return False

    # Other rows

    def units(self, picked):
        picked = [int(unit) for unit in picked]
        labels = self.labels and [self.labels[row] for row in picked]
        return replace(self, table=self.table[picked], labels=labels, weights=self.weights[picked])

    def with_empty_rows(self, n):
        return replace(
            self,
            table=pl.concat([self.table, self.table.clear(n)]),
            labels=self.labels and self.labels + [None] * n,
            weights=np.append(self.weights, np.ones(n)),
        )

    def columns(self, *kinds):
        """The names of the columns that have one of these kinds."""
        return [name for name, kind in self.fitted.columns_.items() if kind in kinds]

    def categories(self):
        """Those that have a distribution, and cells."""
        return [name for name in self.columns("category") if name in self.table]

    def rows_with_predictors(self):
        """The rows in which no response is left out."""
        return self.table

    def where_specified(self):
        """The rows that a model can score from its table of parameters alone."""
        return self

    # Answers

    def scores(self, model):
        return model.score_samples(self.table)

    def criteria(self, model):
        weights = self.weights
        return [judge(self.table, sample_weight=weights) for judge in (model.bic, model.aic)]

    def probabilities(self, model):
        """Arrays whose rows each sum to 1."""
        return []

    def impute(self, model, draw):
        return model.impute(self.table, draw=draw)

    def sample(self, model, n):
        return model.sample(n)

    def made_up(self, model):
        """Tables that the model completes or draws, in which no cell may be empty."""
        best = self.impute(model, False).drop(self.columns("text"))
        return [best, self.impute(model, True), self.sample(model, 9)]

    def numbers(self, model):
        return numbers_of(model)

    def assert_same(self, one, other):
        assert_same(one, other)

    def specified(self, model):
        """The model that the parameters of another specify."""
        settings = {"columns": model.columns}
        if "quantile" in model.columns_.values():  # whose sketch is an argument of its kind
            settings["columns"] = {column.name: column.kind for column in model._fitted.columns}
        if "uniqueness" in model.parameters()["part"]:
            settings["covariance"] = model.covariance
        return type(model).from_parameters(model.parameters(), **settings)

    # What each kind of model gives

    def use_small_blocks(self, patch):
        """Make a pass divide even these few rows."""
        raise NotImplementedError

    def batches(self):
        """The problem in pieces, sorted so that later ones bring new labels or levels."""
        raise NotImplementedError

    def uneven_batches(self):
        """The same for `partial_fit`, whose pieces may be too small to fit alone."""
        return self.batches()

    def other_units(self):
        """By numeric column, an offset and a factor that the model should not notice."""
        raise NotImplementedError

    def invariants(self, table, order, units):
        """Answers that no presentation changes, from a fit to the table's rows in this order."""
        raise NotImplementedError

    def check_textbook_step(self):
        """Compare one step of maximum-likelihood EM with plain mathematics."""
        raise NotImplementedError

    def check_against_naive(self):
        """Compare the answers with plain mathematics, near the rows and far from them."""
        raise NotImplementedError


class Case(NamedTuple):
    """A model and its settings, and the laws that apply to it."""

    make: object  # from a Draw to a Problem
    draws: list
    uses_em: bool = True
    has_textbook_step: bool = True
    starts_alike: bool = True  # whatever the order of the rows
    counts_exactly: bool = False  # nothing is hidden, where there are no gaps
    has_parameters: bool = True  # that specify it


def log_jacobian(table, units):
    """By row, what a change of units takes from the log density."""
    observed = {name: table[name].is_not_null().to_numpy() for name in units}
    return sum(np.log(abs(factor)) * observed[name] for name, (_, factor) in units.items())
