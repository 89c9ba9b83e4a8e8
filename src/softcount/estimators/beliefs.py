"""A Bayesian fit's prior beside its posterior, for one parameter at a time."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from softcount.errors import unknown
from softcount.estimators.findings import name_for
from softcount.estimators.marginals import key_of
from softcount.models.regression.fit import RegressionFit

MOST_CURVES = 12
Curves = dict[str, tuple[Any, Any]]  # by legend, the prior if it is proper, and the posterior


def beliefs(model: Any, asked: Any) -> tuple[str, Curves]:
    """The name of the parameter that was `asked` for, or of a telling one, and its curves."""
    if isinstance(model._fitted, RegressionFit):
        return _of_regression(model._fitted, asked)
    return _of_families(model, str(asked))


def _of_families(model: Any, asked: str) -> tuple[str, Curves]:
    """`asked` is a key of `posterior()`, or a column, which stands for its mean or last level."""
    fitted, blank = model._fitted, copy.copy(model)
    families = tuple(
        replace(own, counted=own.counted * 0.0) if own.conjugate else own
        for own in fitted.model.families
    )
    blank._state = replace(fitted, model=replace(fitted.model, families=families))
    before, after = blank.posterior(), model.posterior()
    if asked in after:
        return asked, {"Posterior": (before.get(asked), after[asked])}
    by_name: dict[str, dict[str, str]] = {}
    for key in after:
        name, bar, given = key.rpartition(" | ")
        by_name.setdefault(f"{name})" if bar else key, {})[given[:-1] if bar else "Posterior"] = key
    own = [f"{part}({asked})" for part in ("mean", "rate", "intercept")]
    own += [name for name in by_name if name.startswith(f"P({asked}=")][::-1]
    if not (found := [name for name in [asked, *own] if name in by_name]):
        raise unknown("uncertain column or parameter", asked, by_name)
    keys = list(by_name[found[0]].items())[:MOST_CURVES]
    return found[0], {given: (before.get(key), after[key]) for given, key in keys}


def _of_regression(fitted: RegressionFit, asked: Any) -> tuple[str, Curves]:
    """`asked` is a key of `posterior()`, a predictor's term, or None for the clearest slope."""
    after, before = fitted.coefficients.marginals(), fitted.prior_coefficients.marginals()
    if asked is None:
        slopes = {key: own for key, own in after.items() if key.startswith("coefficient")} or after
        asked = max(slopes, key=lambda x: abs(slopes[x].median()) / np.ptp(slopes[x].interval(0.5)))
    of_term = key_of("coefficient", None, fitted.target, name_for(asked, fitted.named))
    if (key := of_term if of_term in after else str(asked)) not in after:
        raise unknown("uncertain column or parameter", asked, after)
    return key, {"Posterior": (before[key], after[key])}
