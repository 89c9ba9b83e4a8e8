"""Mixtures and naive Bayes under the laws."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from exponential import Exponential, RateExponential
from laws.columns import MIXED, POSITIVE, SHAPED, drawn_table, other_units
from laws.problem import FEW_STEPS, Case, Problem, draws
from numpy.testing import assert_allclose
from oracle import Oracle, assert_same
from scipy.special import logsumexp

from softcount import Mixture, NaiveBayes
from softcount.models.mixture.model import MixtureModel

REGRESS = {"regress": {"c0": ["c2", "c1"], "c5": ["c2"]}}


def conditioned_in(settings):
    """The predictors and covariates, which have no gaps."""
    lists = [*(settings.get("regress") or {}).values(), settings.get("covariates") or []]
    return {name for names in lists for name in names}


class MixtureProblem(Problem):
    @property
    def arguments(self):
        return {"sample_weight": self.weights, "labels": self.labels}

    @property
    def conditioned(self):
        return conditioned_in(self.template.get_params())

    @property
    def covariance(self):
        return self.template.get_params().get("covariance", "diag")

    @property
    def starts_at_the_best(self):
        is_labelled = self.labels is not None and None not in self.labels
        return is_labelled and self.covariance in ("diag", "spherical")

    def categories(self):
        return [name for name in super().categories() if name not in self.conditioned]

    def criteria(self, model):
        y = self.labels if isinstance(model, NaiveBayes) else None  # a mixture ignores labels here
        weights = self.weights
        return [judge(self.table, y, sample_weight=weights) for judge in (model.bic, model.aic)]

    def probabilities(self, model):
        return [model.predict_proba(self.table)]

    def impute(self, model, draw):
        table = self.table.drop_nulls(list(self.conditioned)) if self.conditioned else self.table
        return model.impute(table, draw=draw)

    def sample(self, model, n):
        return model.sample(n, given=self.table[:n]) if self.conditioned else model.sample(n)

    def use_small_blocks(self, patch):
        patch.setattr(MixtureModel, "block_size", lambda *_: 13)

    def batches(self):
        cuts = np.unique(np.random.default_rng(self.weights.astype(int)).choice([15, 30, 45], 3))
        return list(map(self.units, np.split(np.argsort(self.labels, kind="stable")[::-1], cuts)))

    def uneven_batches(self):
        cuts = np.random.default_rng(self.weights.astype(int)).choice(range(3, 61), 3)
        order = np.argsort(self.labels, kind="stable")
        return list(map(self.units, np.split(order, np.unique(cuts))))

    def other_units(self):
        return other_units(self)

    def invariants(self, table, order, units):
        # The same start in every presentation: one made by labelling each row.
        n_states, marks = (
            self.start.predict_proba(self.table).shape[1],
            self.start.predict(self.table).tolist(),
        )
        marks[: n_states * 8] = list(range(n_states)) * 8
        presented = replace(self, table=table, start=None)
        start = replace(presented, labels=marks).fit(estimate="map", max_iter=0)
        model = replace(presented.units(order), start=start).fit(accelerate=True, max_iter=5)
        return model.predict_proba(table), {"atol": 1e-8}

    def check_textbook_step(self):
        expected = Oracle(self.start).step(self.table, self.weights, self.labels, self.covariance)
        assert_same(self.fit(estimate="ml", max_iter=1), expected)

    def check_against_naive(self):
        model = self.fit(estimate="map")
        oracle = Oracle(model)
        total = oracle.scores(self.table, self.labels) @ self.weights
        assert model.log_likelihood_ == pytest.approx(total, rel=1e-11)
        far = pl.col(*self.columns("real", "student", "lognormal", "count", *POSITIVE), "^$") * 1000
        for table in self.table[:15], self.table[:15].with_columns(far):
            joints = oracle.log_joints(table)
            scores = logsumexp(joints, axis=1)
            posterior = joints - scores[:, None]
            assert_allclose(model.score_samples(table), scores, 1e-10, 1e-12)
            assert_allclose(model.predict_proba(table), np.exp(posterior), 1e-6, 1e-300)
            assert_allclose(model.predict_log_proba(table), posterior, 1e-8, 1e-7)


def make(model, kinds, settings, labelled, draw):
    random, n_rows = np.random.default_rng(draw.seed), draw.n_rows
    states, conditioned = np.arange(n_rows) % draw.n_states, conditioned_in(settings)

    def gaps(name):
        return random.random(n_rows) < (0 if name in conditioned else draw.gaps)

    table = drawn_table(kinds, random, states, gaps)
    known = (random.random(n_rows) < labelled) | (np.arange(n_rows) < draw.n_states)
    labels = [int(state) if known[row] else None for row, state in enumerate(states)]
    size = {"n_components": draw.n_states} if model is Mixture else {}
    columns = dict(zip(table.columns, kinds, strict=True))
    template = model(columns=columns, estimate=draw.estimate, **size, **settings, **FEW_STEPS)
    weights = random.integers(1, 4, n_rows).astype(float)
    problem = MixtureProblem(template, table, weights, labels if labelled else None)
    return replace(problem, start=problem.fit(estimate="map", n_init=1, max_iter=1))


def case(model, kinds, labelled=0.0, estimates=("ml", "map"), **settings):
    """`labelled` is the share of rows whose state is known."""
    is_separate = model is NaiveBayes or settings.get("covariance") in ("diag", "spherical")
    return Case(
        partial(make, model, kinds, settings, labelled),
        draws(estimates),
        counts_exactly=labelled == 1 and is_separate and "covariates" not in settings,
    )


CASES = {
    "mixture-full": case(Mixture, MIXED),
    "mixture-tied": case(Mixture, MIXED, covariance="tied"),
    "mixture-diag": case(Mixture, MIXED, covariance="diag"),
    "mixture-spherical": case(Mixture, MIXED, covariance="spherical"),
    "mixture-reals": case(Mixture, ("real",) * 4),
    "mixture-categories": case(Mixture, ("category",) * 4),
    "mixture-gamma": case(Mixture, ("gamma", "category", "gamma")),
    "mixture-shaped": case(Mixture, SHAPED),
    "mixture-some-labels": case(Mixture, MIXED, 0.3),
    "mixture-users-families": case(
        Mixture, (Exponential, "category", Exponential, RateExponential)
    ),
    "mixture-regress-tied": case(Mixture, ("real",) * 2, regress={"c0": ["c1"]}, covariance="tied"),
    "mixture-regress-labels": case(Mixture, (*MIXED, "real"), 1, covariance="diag", **REGRESS),
    "mixture-covariates": case(
        Mixture, MIXED, 0.3, covariates=["c2", "c6"], regress={"c0": ["c2"]}
    ),
    "mixture-variational": case(Mixture, (*MIXED, "real", "real"), 0, ("bayes",), **REGRESS),
    "naive-bayes": case(NaiveBayes, MIXED, 1),
    "naive-bayes-some-labels": case(NaiveBayes, MIXED, 0.5),
    "naive-bayes-categories": case(NaiveBayes, ("category",) * 3, 0.5),
    "naive-bayes-gamma": case(NaiveBayes, ("gamma", "count"), 1),
    "naive-bayes-shaped": case(NaiveBayes, SHAPED, 1, ("ml", "map", "bayes")),
    "naive-bayes-users-families": case(NaiveBayes, (Exponential, "real", RateExponential), 1),
    "naive-bayes-posterior": case(NaiveBayes, MIXED, 1, ("bayes",)),
}
WITH_CATEGORIES = [name for name, case in CASES.items() if "category" in case.make.args[1]]
