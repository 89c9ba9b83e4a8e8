"""The pickles of softcount 0.1.0 (commit 16c0d1d), and what that release answered.

Run with that commit's source and tests/support on the path, this writes the files beside it. They
must open in every later version: never rewrite them. The tests import `answers` to ask again.
"""

import datetime
import gzip
import json
import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from exponential import Exponential
from scipy import sparse, stats

import softcount
from softcount import (
    HMM,
    BayesNet,
    BDeu,
    Beta,
    Dirichlet,
    Expert,
    Gamma,
    Hypotheses,
    KernelDensity,
    LinearGaussian,
    Mixture,
    NaiveBayes,
    NeighborDensity,
    NormalInverseGamma,
    NormalInverseWishart,
)

HERE = Path(__file__).parent
QUICK = {"n_init": 1, "max_iter": 8, "tol": 0}
KINDS = {"visits": "count", "note": "text"}
PROTOCOLS = {"hmm": 0, "regression": 1, "network-tied": 2, "kernel-density": 3, "classes": 5}
NUMBERS, MIXED = ["x", "y"], ["x", "y", "colour", "visits"]
WORDS = sparse.csr_array(np.arange(160).reshape(40, 4) % 7 // 3)


def write_rows():
    random, size = np.random.default_rng(0), 40
    state = np.arange(size) // 5 % 2
    x = random.normal(3 * state).round(3)
    columns = {
        "unit": np.repeat(["a", "b"], size // 2),
        "day": [datetime.date(2024, 1, 1 + n % 20) for n in range(size)],
        "class": np.array(["low", "high"])[state],
        "x": x,
        "y": random.normal(x / 2 - state).round(3),
        "gappy": [None if n % 7 == 3 else round(random.normal(x[n]), 3) for n in range(size)],
        "same": np.full(size, 2.5),
        "colour": np.array(["red", "green", "blue"])[state + random.integers(2, size=size)],
        "flag": random.random(size) < 0.2 + 0.6 * state,
        "visits": random.poisson(1 + 4 * state),
        "wait": random.exponential(1 + 9 * state).round(3),
        "note": [" ".join(random.choice(["ox", "elk", "yak", "gnu"][s:], 3)) for s in state],
    }
    pl.DataFrame(columns).write_csv(HERE / "rows.csv")


def read_rows():
    return pl.read_csv(HERE / "rows.csv", try_parse_dates=True)


def state_models(rows):
    mixed, numbers, visits = rows[MIXED], rows[NUMBERS], {"visits": "count"}
    yield "mixture", Mixture(columns=KINDS, **QUICK).fit(rows[[*MIXED, "gappy", "same", "note"]])
    for covariance in "diag", "tied", "spherical":
        model = Mixture(covariance=covariance, **QUICK)
        yield f"mixture-{covariance}", model.fit(numbers)
        model = Mixture(covariance=covariance, estimate="bayes", **QUICK)
        yield f"mixture-bayes-{covariance}", model.fit(numbers)
    yield "mixture-bayes", Mixture(estimate="bayes", columns=visits, **QUICK).fit(mixed)
    yield "mixture-labelled", Mixture(**QUICK).fit(rows["x", "class"], labels="class")
    yield "mixture-array", Mixture(**QUICK).fit(numbers.to_numpy())
    yield "mixture-pandas", Mixture(**QUICK).fit(numbers.to_pandas())
    yield "mixture-bootstrapped", Mixture(**QUICK).fit(numbers).bootstrap(numbers, 4)
    priors = {
        ("x", "y"): NormalInverseWishart(1.0, 0.5),
        "colour": Dirichlet({"red": 2, "green": 3, "blue": 2, "pink": 2}),
        "visits": Gamma(2, 1),
        "weights": Dirichlet(3),
    }
    yield "mixture-priors", Mixture(prior=priors, columns=visits, **QUICK).fit(mixed)
    fixed = {"weights": [0.4, 0.6], "rates": {"visits": [1, None]}}
    yield "mixture-fixed", Mixture(fixed=fixed, columns=visits, **QUICK).fit(mixed)
    model = Mixture(covariates=["flag"], regress={"y": ["x", "colour"]}, **QUICK)
    yield "mixture-conditioned", model.fit(rows["x", "y", "colour", "flag", "gappy"])
    model = Mixture(regress={"y": ["x"]}, estimate="bayes", **QUICK)
    yield "mixture-regress-bayes", model.fit(numbers)
    yield "mixture-kernel", Mixture(columns={"x": "kernel"}, **QUICK).fit(numbers)
    yield (
        "mixture-exponential",
        Mixture(columns={"wait": Exponential}, **QUICK).fit(rows["x", "wait"]),
    )
    yield (
        "mixture-written",
        Mixture.from_parameters(
            weights={"few": 0.7, "many": 0.3},
            means={"x": [0, 3]},
            variances={"x": [1, 2]},
            rates={"visits": [1, 5]},
            probabilities={"flag": {True: [0.2, 0.8], False: [0.8, 0.2]}},
        ),
    )

    labelled = rows[[*MIXED, "note", "flag", "class"]]
    yield "classes", NaiveBayes(columns=KINDS).fit(labelled, "class")
    priors = {"x": NormalInverseGamma(1.0), "flag": Beta(2, 3)}
    model = NaiveBayes(columns=KINDS, estimate="bayes", prior=priors)
    yield "classes-bayes", model.fit(labelled, "class")
    model = NaiveBayes(columns={"x": "kernel", "y": "ignore"}, class_prior=[0.3, 0.7])
    yield "classes-kernel", model.fit(rows["x", "y", "class"], "class")
    yield "classes-binarized", NaiveBayes(binarize=1.0).fit(rows["x", "y", "class"], "class")
    yield "classes-dates", NaiveBayes().fit(numbers, rows["day"].dt.truncate("2w"))
    yield "classes-matrix", NaiveBayes().fit(WORDS, rows["class"])
    yield (
        "classes-matrix-presence",
        NaiveBayes(binarize=0, estimate="bayes").fit(WORDS, rows["class"]),
    )
    model = NaiveBayes(columns={"wait": Exponential})
    yield "classes-exponential", model.fit(rows["wait", "class"], "class")
    yield (
        "classes-written",
        NaiveBayes.from_parameters(
            weights={"low": 0.5, "high": 0.5}, words={"note": {"ox": [0.9, 0.2], "elk": [0.1, 0.8]}}
        ),
    )

    timed = rows[["unit", "day", *MIXED]]
    chain = HMM(sequence="unit", time="day", time_step="1d", columns=visits, **QUICK).fit(timed)
    yield "hmm", chain
    tracker = chain.tracker()
    yield "tracker-new", tracker
    tracker.filter(timed.filter(pl.col("day").dt.day() <= 10))
    yield "tracker", tracker
    yield (
        "hmm-bayes",
        HMM(estimate="bayes", prior={"transitions": Dirichlet(2)}, **QUICK).fit(numbers),
    )
    model = HMM(allowed=[[True, True], [False, True]], fixed={"initial": [1, 0]}, **QUICK)
    yield "hmm-allowed", model.fit(numbers)
    yield "hmm-regress", HMM(regress={"y": ["x"]}, **QUICK).fit(numbers)
    yield "hmm-bootstrapped", HMM(**QUICK).fit(numbers).bootstrap(numbers, 3)
    yield "hmm-exponential", HMM(columns={"wait": Exponential}, **QUICK).fit(rows[["wait"]])
    yield (
        "hmm-written",
        HMM.from_parameters(
            initial=[0.5, 0.5], transitions=[[0.8, 0.2], [0.3, 0.7]], rates={"visits": [1, 5]}
        ),
    )


def networks(rows):
    arcs = "class -> colour, x, visits, note; x -> y; flag -> y"
    table = rows[[*MIXED, "class", "flag", "note"]]
    yield "network", BayesNet(arcs, columns=KINDS, target="class").fit(table)
    yield "network-bayes", BayesNet(arcs, columns=KINDS, estimate="bayes").fit(table)
    labels = rows["class", "colour", "flag"]
    yield "network-searched", BayesNet(search="hill-climb", prior=BDeu(2)).fit(labels)
    model = BayesNet("cause -> colour, flag, gappy", hidden={"cause": ["p", "q"]}, **QUICK)
    yield "network-hidden", model.fit(rows["colour", "flag", "gappy"])
    yield "network-tied", BayesNet("class -> x, y", tied=[["x", "y"]]).fit(rows["class", "x", "y"])
    tables = {"class": {"low": 0.6, "high": 0.4}, "flag": {"low": [0.9, 0.1], "high": [0.3, 0.7]}}
    states = {"flag": [False, True]}
    written = BayesNet.from_parameters("class -> flag", probabilities=tables, states=states)
    yield "network-written", written
    pair = rows["class", "flag"]
    yield "network-expert", BayesNet([("class", "flag")], prior=Expert(written, 5)).fit(pair)
    fixed = {"probabilities": {"flag": {"low": [0.9, 0.1]}}, "variances": {"x": 2.0}}
    model = BayesNet("class -> flag, x", fixed=fixed, prior={"class": Dirichlet(2)})
    yield "network-fixed", model.fit(rows["class", "flag", "x"])
    yield "network-bootstrapped", BayesNet("class -> flag").fit(pair).bootstrap(pair, 3)
    model = BayesNet("class -> wait", columns={"wait": Exponential})
    yield "network-exponential", model.fit(rows["class", "wait"])
    yield "prior-bdeu", BDeu(3)
    yield "prior-expert", Expert(written, 4)


def regressions_and_densities(rows):
    table = rows["x", "colour", "y"]
    yield "regression", LinearGaussian(2, penalty=0.1).fit(table, "y")
    yield "regression-gaps", LinearGaussian().fit(rows["gappy", "flag", "y"], "y")
    model = LinearGaussian(estimate="bayes", prior=NormalInverseGamma(0.0, 0.5, 2, 2))
    yield "regression-bayes", model.fit(rows["x", "y"], "y")
    yield "regression-sgd", LinearGaussian(solver="sgd", max_iter=3).fit(table, "y")
    yield "regression-written", LinearGaussian.from_parameters(coef={"x": 2}, intercept=1, sigma=3)
    yield "kernel-density", KernelDensity().fit(rows["x", "gappy", "colour"])
    model = KernelDensity(0.8, kernel="epanechnikov", bounds={"wait": (0, None)})
    yield "kernel-density-bounded", model.fit(rows[["wait"]], sample_weight=rows["visits"] + 1)
    yield "neighbor-density", NeighborDensity(3).fit(rows[NUMBERS])


def others(rows, made):
    for name in "Mixture", "NaiveBayes", "HMM", "BayesNet", "LinearGaussian", "KernelDensity":
        yield f"unfitted-{name}", getattr(softcount, name)(random_state=3)
    yield "unfitted-NeighborDensity", NeighborDensity(4)
    yield "unfitted-exponential", Mixture(3, columns=Exponential, prior={"weights": Dirichlet(2)})

    bags = [{"cherry": 1 - p, "lime": p} for p in (0, 0.5, 1)]
    yield "hypotheses-dicts", Hypotheses(bags, [0.2, 0.6, 0.2]).update("lime").update(["lime"] * 2)
    yield "hypotheses-lists", Hypotheses(np.array([[0.5, 0.5], [0.1, 0.9]])).update([0, 1, 1])
    yield "hypotheses-frame", Hypotheses(pl.DataFrame(bags).to_pandas())
    normals = {"sound": stats.norm(0, 1), "worn": stats.norm(1, scale=2)}
    yield "hypotheses-continuous", Hypotheses(normals, {"sound": 0.9, "worn": 0.1}).update([0.3, 2])
    yield "hypotheses-discrete", Hypotheses([stats.poisson(1), stats.binom(5, 0.5)]).update([1, 3])

    yield (
        "priors",
        [
            Beta(2, 3, "yes"),
            Dirichlet([1, 2]),
            Gamma(2, 4),
            NormalInverseGamma([0, 1], 2.0),
            NormalInverseWishart([0, 1], 2.0, 5, [1, 2]),
        ],
    )
    questions = {
        "mixture": ["group", "colour", "x", "visits"],
        "mixture-bayes": ["x", "visits"],
        "mixture-bayes-diag": ["x"],
        "classes-kernel": ["x"],
        "classes-exponential": ["wait"],
        "network": ["y", ["class", "flag"]],
        "regression-gaps": ["y", "gappy"],
        "regression-bayes": ["y"],
        "kernel-density": ["x"],
        "kernel-density-bounded": ["wait"],
        "neighbor-density": ["x"],
    }
    for name, targets in questions.items():
        yield f"answers-{name}", [made[name].query(target) for target in targets]
    yield "answers-sampled", made["network"].query("y", method="sampling", n_samples=20)
    for name in "mixture-bayes", "network-bayes", "regression-bayes":
        yield f"posterior-{name}", made[name].posterior()

    numbers, labelled = rows[NUMBERS], rows["x", "class"]
    choice = softcount.select(Mixture(**QUICK), numbers, {"n_components": [1, 2]})
    yield "selection", choice
    yield "mixture-selected", choice.best_
    yield "evaluation", softcount.evaluate(made["classes"], rows)
    yield "curve", softcount.learning_curve(NaiveBayes(), labelled, "class", sizes=[10, 20], cv=2)
    labels = rows["class", "colour", "flag"]
    yield "goodness-of-fit", Mixture(**QUICK).fit(labels).goodness_of_fit(labels, 3)
    yield "uncertainty", made["mixture-bootstrapped"].uncertainty_
    yield "summary", made["mixture"].summary()
    yield "descent", softcount.gradient_descent(lambda w, x: (x - w) ** 2, [0.0], rows["x"])
    yield "error", softcount.SoftcountError("No row shows anything.")
    try:
        Mixture().predict(numbers)
    except softcount.SoftcountError as error:
        yield "error-not-fitted", error


ATTRIBUTES = """
    columns_ log_likelihood_ log_evidence_ n_parameters_ history_ converged_ starts_ states_
    classes_ weights_ means_ covariances_ transitions_ edges_ coef_ sigma_ bandwidth_ n_neighbors_
    uncertainty_ hypotheses_ outcomes_ posterior_ path_ map_ scores name probabilities mean std
    criterion best_ best_params_ at_edge_ table_ along metrics n_rows confusion calibration
    g_squared tests pairs method draws n_unconverged parameters_ n_iter_ network sample_size
"""


def answers(thing, rows):
    """All that the public names of an object tell, as plain lists, dicts, numbers and text."""
    if isinstance(thing, list | tuple):
        return [answers(item, rows) for item in thing]
    if isinstance(thing, Mapping):
        return {str(key): answers(item, rows) for key, item in thing.items()}
    if isinstance(thing, np.ndarray | np.generic):
        return answers(thing.tolist(), rows)
    if isinstance(thing, pl.DataFrame):
        return answers(thing.to_dict(as_series=False), rows)
    if type(thing).__module__.startswith("pandas"):
        return {"pandas": answers(pl.from_pandas(thing), rows)}
    if type(thing).__module__.startswith("scipy"):
        return answers([thing.dist.name, thing.ppf([0.2, 0.7])], rows)
    if thing is None or isinstance(thing, int | float):
        return thing
    if isinstance(thing, Exception):
        return [isinstance(thing, softcount.SoftcountError), str(thing)]
    if not type(thing).__module__.startswith("softcount") or isinstance(thing, str | type):
        return repr(thing)
    found = {}
    for name in ATTRIBUTES.split():
        try:
            found[name] = getattr(thing, name)
        except (AttributeError, softcount.SoftcountError):
            continue
    return answers(found | calls(thing, rows), rows)


def calls(thing, rows):
    if isinstance(thing, Hypotheses):
        seen = getattr(thing, "outcomes_", [1])[-1]
        return {"given": thing.get_params(), "next": thing.update([seen]).predict_proba([seen])}
    if hasattr(thing, "filter") and not isinstance(thing, HMM):
        later = rows.filter(pl.col("day").dt.day() > 10)
        return {"filtered": thing.filter(later), "forecast": thing.forecast(2)}
    if not hasattr(thing, "get_params"):
        return {"text": repr(thing)} if not isinstance(thing, Expert) else {}
    found = {"class": type(thing).__name__, "given": thing.get_params(deep=False)}
    if not thing.__sklearn_is_fitted__():
        return found
    if not hasattr(thing, "feature_names_in_"):
        rows = WORDS if thing.n_features_in_ == 4 else rows[NUMBERS].to_numpy()
    found |= {"parameters": thing.parameters(), "summary": str(thing.summary())}
    found["row_scores"] = thing.score_samples(rows)[:6]
    if isinstance(thing, Mixture | HMM | BayesNet) and hasattr(thing, "history_"):
        more = pickle.loads(pickle.dumps(thing)).partial_fit(rows[:20])
        found["after_more_rows"] = more.log_likelihood_
    return found


def main():
    warnings.simplefilter("ignore", softcount.SoftcountWarning)
    write_rows()
    rows, made, recorded = read_rows(), {}, {}
    groups = state_models(rows), networks(rows), regressions_and_densities(rows), others(rows, made)
    for group in groups:
        for name, thing in group:
            made[name] = thing
            if hasattr(thing, "columns_"):  # a model that has been used has filled its caches
                calls(thing, rows)
            data = pickle.dumps(thing, PROTOCOLS.get(name, 4))
            (HERE / f"{name}.pickle.gz").write_bytes(gzip.compress(data, mtime=0))
            recorded[name] = answers(pickle.loads(data), rows)
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in recorded.items()]
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
