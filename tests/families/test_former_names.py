"""A family that was written against the first release keeps working."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from exponential import Exponential
from numpy.testing import assert_allclose

from softcount import Mixture, SoftcountWarning
from softcount.families import Family, Sums

WAITS = {"wait": np.random.default_rng(0).exponential([1] * 120 + [50] * 80)}
RELEASED_MEMBERS = """
    add_log_probability checked conjugate coordinates counted design distribution draw entries
    estimate expected_log_probability explain fill free given layout_properties log_prior maximize
    model_totals n_models n_parameters parameter_parts point_estimates pool posterior prepare prior
    query reordered require restacked safer_steps shortfall slots stackable statistic_parts
    statistics statistics_from statistics_type tables unknown width windfall with_entries
    with_prior with_scale
"""


def fitted(family, **settings):
    return Mixture(2, columns={"wait": family}, n_init=2, **settings).fit(WAITS)


def test_every_member_is_still_there():
    assert set(RELEASED_MEMBERS.split()) <= set(dir(Family))


def test_an_override_under_a_former_name_is_called_and_reaches_the_default():
    class Capped(Exponential):
        def maximize(self, statistics):
            result = super().maximize(statistics)
            return replace(result, parameters={"scale": result.parameters["scale"].clip(max=20)})

    class Inherited(Capped):
        pass

    for family in Capped, Inherited:
        assert fitted(family).parameters().filter(part="scale")["value"].max() == 20


def test_a_mixin_may_give_it():
    class Collapses:
        def windfall(self, statistics):
            return super().windfall(statistics) + 1

    class Collapsing(Collapses, Exponential):
        pass

    with pytest.warns(SoftcountWarning, match="collapsed"):
        fitted(Collapsing)


def test_safer_steps_are_tried():
    tried = []

    class Overshooting(Exponential):
        def estimate(self, statistics):
            best = super().estimate(statistics)["scale"]
            old = self.parameters.get("scale", best)
            return {"scale": old * (best / old) ** 5}

        def safer_steps(self, statistics):
            tried.append(statistics)
            yield replace(self, parameters=Exponential.estimate(self, statistics))

    model = fitted(Overshooting)
    assert tried
    assert model.log_likelihood_ == pytest.approx(fitted(Exponential).log_likelihood_, abs=1e-3)


def test_the_prior_rule_keeps_its_fields_and_support_may_be_anything():
    seen = set()

    class Reading(Exponential):
        support = (0, np.inf)

        def with_prior(self, rule, pooled):
            seen.add((rule.pseudo_rows, rule.smoothing, rule.averages))
            return self

    assert fitted(Reading).log_likelihood_ == fitted(Exponential).log_likelihood_
    assert seen == {(0.5, None, False)}


def test_fields_are_read_and_passed_under_their_former_names():
    @dataclass(frozen=True, eq=False)
    class Extended(Exponential):
        extra: int = 0

    mask = {"scale": np.array([[True]])}
    family = replace(Extended((), 1, {"scale": np.array([[3.0]])}), held=mask, shortfall=2.0)
    assert (family.held, family.shortfall, family.stated, family.conjugate) == (mask, 2, {}, None)
    statistics = Sums({"count": np.ones((1, 1)), "total": np.ones((1, 1))})
    assert_allclose(family.maximize(statistics).parameters["scale"], 3)
