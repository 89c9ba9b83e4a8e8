"""A small table whose names and values would break a careless page or plot, and its models."""

import html
import re
from functools import cache

import numpy as np
import polars as pl

from softcount import (
    HMM,
    BayesNet,
    KernelDensity,
    LinearGaussian,
    Mixture,
    NaiveBayes,
    NeighborDensity,
    select,
)

SCRIPT, PRICE, MATH, CLASS = "<script>alert(1)</script>", "$$$", r"$\frac{a$ {{7*7}}", "_<b>&amp;"
LEVELS = "$5 to $10", '"><img src=x>'


def words(page):
    page = re.sub("<style>.*?</style>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@cache
def rows():
    random = np.random.default_rng(0)
    state = np.arange(120) // 20 % 3 == 0
    first = 6 * state + random.normal(size=120)
    table = {
        SCRIPT: first,
        PRICE: 2 * first + random.normal(size=120),
        MATH: np.array(LEVELS)[state * 1 ^ (random.random(120) < 0.1)],
        CLASS: np.where(state, "</td>$a$", "_b\x07 猫"),
        "note": np.where(state, "win $ cash now", "see you at lunch"),
    }
    return pl.DataFrame(table)


@cache
def fitted(name):
    """The model and its rows."""
    reals, mixed = rows()[SCRIPT, PRICE], rows()[SCRIPT, PRICE, MATH]
    if name == "mixture":
        return select(Mixture(n_init=2), mixed, {"n_components": [1, 2, 3]}).best_, mixed
    model, X, y = {
        "latent classes": (Mixture(n_init=2), rows()[MATH, CLASS, "note"], None),
        "regressions": (
            Mixture(regress={PRICE: [SCRIPT, MATH]}, covariates=[SCRIPT], n_init=2),
            mixed,
            None,
        ),
        "naive Bayes": (NaiveBayes(columns={"note": "text"}), rows(), CLASS),
        "variational": (Mixture(estimate="bayes", n_init=2), mixed, None),
        "HMM": (HMM(n_init=2), mixed, None),
        "network": (BayesNet([(MATH, SCRIPT), (SCRIPT, PRICE)], target=MATH), mixed, None),
        "regression": (LinearGaussian(estimate="bayes"), mixed, PRICE),
        "kernels": (KernelDensity(), mixed, None),
        "neighbours": (NeighborDensity(10), reals, None),
    }[name]
    return model.fit(X, y), X


NAMES = [
    "mixture", "latent classes", "regressions", "naive Bayes", "HMM", "network", "regression",
    "kernels", "neighbours", "variational",
]  # fmt: skip
