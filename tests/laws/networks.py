"""Random small Bayesian networks under the laws, against enumeration."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from enumeration import Truth, with_gaps
from laws.problem import FEW_STEPS, Case, Draw, Problem, draws, log_jacobian
from numpy.testing import assert_allclose

from softcount import BayesNet
from softcount.models.network import junction_tree, plan


@dataclass(frozen=True)
class NetworkProblem(Problem):
    truth: Truth = None

    rounding = 1e-12

    @property
    def starts_at_the_best(self):
        """The evidence of complete rows is the same from any start."""
        has_gaps = any(cells.has_nulls() for cells in self.table)
        return self.template.estimate == "bayes" and not (self.template.hidden or has_gaps)

    def fragile_fits(self):
        return [self.model(n_init=3).fit(self.table[:25])]

    def fit_to_save(self):
        return self.fit(fixed=[self.table.columns[-1]])

    def specified(self, model):
        return BayesNet.from_parameters(model.parameters())

    def use_small_blocks(self, patch):
        patch.setattr(plan, "GROUP_WORK", 2_000)
        patch.setattr(plan, "LARGE", 0)
        patch.setattr(plan, "COMPILING", 200)
        patch.setattr(junction_tree, "CHUNK", 4)
        patch.setattr(plan, "FEW_STATES", 0)

    def batches(self):
        order = self.table.with_row_index().sort(self.table.columns[:2])["index"].to_numpy()
        return list(map(self.units, np.split(order, range(45, len(order), 45))))

    def other_units(self):
        factors = zip(self.truth.intercepts, [1e-8, -3.0, 1e6, 1.0, 7.0], strict=False)
        return {name: (100 * factor, factor) for name, factor in factors}

    def invariants(self, table, order, units):
        structure = self.truth.structure[::-1] if units else self.truth.structure
        model = self.model(structure=structure)
        model.fit(table[order], sample_weight=self.weights[order])
        scores = model.score_samples(table) + log_jacobian(table, units)
        return scores, {"rtol": 1e-7, "atol": 1e-7}

    def check_textbook_step(self):
        fitted = Truth.of(self.fit(estimate="ml", max_iter=1), self.truth.parents)
        expected = self.truth.step(self.table, self.weights)
        assert_allclose(fitted.numbers(), expected.numbers(), 1e-8, 1e-10)

    def check_against_naive(self):
        model = self.fit(estimate="map")
        truth, near = Truth.of(model, self.truth.parents), self.table[:20]
        far = near.with_columns(pl.col(*truth.intercepts, *truth.rates, "^$") * 300)
        for table in near, far:
            rows = table.to_dicts()
            expected = list(map(truth.score, rows))
            assert_allclose(model.score_samples(table), expected, 1e-8, 1e-12)
            assert_allclose(list(map(model.log_probability, rows)), expected, 1e-8, 1e-12)
            for name in list(truth.probabilities)[:2]:
                expected = [truth.joint(row | {name: None}, [name]) for row in rows]
                assert_allclose(model.predict_proba(table, name), expected, 1e-5, 1e-100)
        total = model.score_samples(self.table) @ self.weights
        assert model.log_likelihood_ == pytest.approx(total, rel=1e-11)


def make(categories, reals, counts, has_hidden, draw):
    truth = Truth.random(draw.seed, categories, reals, counts)
    # Every setting of the parents has rows enough to estimate from.
    even = {name: np.full_like(cpt, 1 / cpt.shape[-1]) for name, cpt in truth.probabilities.items()}
    hidden = {"c0": truth.size("c0")} if has_hidden else {}
    table = replace(truth, probabilities=even).network().sample(200, draw.seed).drop(hidden)
    template = BayesNet(
        truth.structure,
        hidden=hidden,
        columns={name: truth.kinds[name] for name in table.columns},
        estimate=draw.estimate,
        **FEW_STEPS,
    )
    weights = np.random.default_rng(draw.seed).integers(1, 4, len(table)).astype(float)
    table = with_gaps(table, draw.gaps, draw.seed)
    return NetworkProblem(template, table, weights, start=truth.network(), truth=truth)


def case(categories, reals, counts, has_hidden=False):
    chosen = [*draws(), Draw(1, 200, 0, 0.0, "map"), Draw(2, 200, 0, 0.25, "bayes")]
    maker = partial(make, categories, reals, counts, has_hidden)
    return Case(maker, chosen, starts_alike=not has_hidden, counts_exactly=not has_hidden)


CASES = {
    "network-categories": case(5, 0, 0),
    "network-hidden": case(4, 0, 0, has_hidden=True),
    "network-gaussian": case(0, 5, 0),
    "network-mixed": case(2, 3, 1),
    "network-mixed-hidden": case(2, 3, 1, has_hidden=True),
}
