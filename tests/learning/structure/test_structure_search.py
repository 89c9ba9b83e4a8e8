"""Structure search against plain formulas, enumeration and pyAgrum."""

import functools
import itertools
import math
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pytest
from conftest import REFERENCE
from exponential import Exponential
from scipy import optimize, special, stats

from softcount import BayesNet, BDeu
from softcount.errors import SoftcountError
from softcount.families.kinds import kind_of
from softcount.learning.structure.rows import SearchRows
from softcount.learning.structure.rules import SearchRules
from softcount.learning.structure.search import score, search
from softcount.tables.columns import Column
from softcount.threads import Threads

CLIMB = SearchRules("hill-climb")
BDEU = SearchRules("hill-climb", "bdeu", 4.0)
EVERY_METHOD = [CLIMB, SearchRules("chow-liu"), SearchRules("tan", target=0)]
MIXED = "category", "category", "real", "real", "count"
LEAVES = {"count": "count", "wait": Exponential, "gamma": "gamma"}


def sample_of(weights=None, **arrays):
    """A name that starts with that of a leaf has its kind. Other integers are categories."""
    columns, cells = [], []
    for name, values in arrays.items():
        kind = "real" if values.dtype.kind == "f" else "category"
        kind = next((LEAVES[leaf] for leaf in LEAVES if name.startswith(leaf)), kind)
        levels = tuple(range(values.max() + 1)) if kind == "category" else ()
        columns.append(Column(name, kind_of(kind), levels))
        cells.append(values.astype(np.uint16 if levels else float))
    weights = np.ones(len(cells[0])) if weights is None else weights
    return SearchRows(tuple(columns), tuple(cells), weights)


def with_sizes(sample, sizes):
    pairs = zip(sample.columns, sizes, strict=True)
    columns = [replace(column, levels=tuple(range(size))) for column, size in pairs]
    return replace(sample, columns=tuple(columns))


def kinds_of(sample):
    return [column.kind.name for column in sample.columns]


def tangled(seed, kinds, n_rows=400):
    """Columns that depend on random earlier ones, with fractional weights."""
    random = np.random.default_rng(seed)
    causes, columns = [], {}
    for node, kind in enumerate(kinds):
        signal = random.normal(size=n_rows)
        signal += sum(random.choice([0, 0.7, -1.2]) * cause for cause in causes)
        signal /= signal.std()
        counts = random.poisson(np.exp(1 + signal / 2))
        columns[f"{kind}{node}"] = {
            "category": np.digitize(signal, [-0.5, 0.6][: 1 + node % 2]),
            "count": counts,
            "real": signal,
        }.get(kind, np.exp(signal))
        causes.append(stats.zscore(columns[f"{kind}{node}"]))
    return sample_of(random.uniform(0.5, 2, n_rows), **columns)


def run(sample, rules=CLIMB, start=None, n_jobs=1):
    with Threads(n_jobs) as threads:
        return search(sample, rules, start, threads, np.random.default_rng(0))


def arcs(parents):
    return {(parent, child) for child, nodes in enumerate(parents) for parent in nodes}


def fitted_gamma(y, weights, is_exponential):
    """The shape solves log a - digamma(a) = log mean - mean log."""
    mean, shape = np.average(y, weights=weights), 1
    if not is_exponential:
        gap = np.log(mean) - np.average(np.log(y), weights=weights)
        shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e9)
    return stats.gamma(shape, scale=mean / shape)


def plain_family(sample, rules, child, parents):
    """One setting at a time, from SciPy's densities. Trees have no penalty."""
    categories = [node for node in parents if kinds_of(sample)[node] == "category"]
    reals = [sample.cells[node] for node in parents if node not in categories]
    every = list(itertools.product(*(range(sample.sizes[node]) for node in categories)))
    total = parameters = 0
    for setting in every:
        rows = np.ones(len(sample.weights), bool)
        for node, level in zip(categories, setting, strict=True):
            rows &= sample.cells[node] == level
        y, weights = sample.cells[child][rows], sample.weights[rows]
        if kinds_of(sample)[child] == "category":
            counts = np.bincount(y, weights, sample.sizes[child])
            if rules.criterion == "bdeu":
                prior = rules.sample_size / len(every) / len(counts)
                total += sum(math.lgamma(prior + n) - math.lgamma(prior) for n in counts)
                total -= math.lgamma(sum(prior + counts)) - math.lgamma(prior * len(counts))
            else:
                total += sum(n * math.log(n / counts.sum()) for n in counts if n)
                parameters += len(counts) - 1
        elif kinds_of(sample)[child] == "count":
            rate = np.average(y, weights=weights) if len(y) else 1
            total += weights @ stats.poisson.logpmf(y, rate)
            parameters += 1
        elif kinds_of(sample)[child] != "real":
            size = 2 if kinds_of(sample)[child] == "gamma" else 1
            is_sound = weights.sum() >= 2 * size and len(set(y)) >= size
            fitted_to = (y, weights) if is_sound else (sample.cells[child], sample.weights)
            total += weights @ fitted_gamma(*fitted_to, is_exponential=size == 1).logpdf(y)
            parameters += size
        elif weights.sum() < 2 * (len(reals) + 2):  # too few rows: the column's own variance
            variance = np.cov(sample.cells[child], aweights=sample.weights, ddof=0)
            total -= weights.sum() * stats.norm.entropy(scale=variance**0.5)
            parameters += len(reals) + 2
        else:
            design, root = np.column_stack([rows, *reals])[rows] * 1.0, np.sqrt(weights)
            errors = y - design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
            spread = np.average(errors**2, weights=weights) ** 0.5
            total += weights @ stats.norm.logpdf(errors, scale=spread)
            parameters += len(reals) + 2
    return total - (rules.method == "hill-climb") * parameters * math.log(sample.weights.sum()) / 2


def plain_scorer(sample, rules):
    family = functools.cache(functools.partial(plain_family, sample, rules))
    return lambda graph: sum(itertools.starmap(family, enumerate(graph)))


def legal_graphs(sample, rules):
    kinds, options = kinds_of(sample), []
    for child in range(len(kinds)):
        others = [
            node
            for node, kind in enumerate(kinds)
            if node != child and (node, child) not in rules.forbidden
            if kind == "category" or kind == kinds[child] == "real"
        ]
        needed = {parent for parent, node in rules.required if node == child}
        most = {"hill-climb": len(others), "chow-liu": 1, "tan": 1}[rules.method]
        if rules.method == "tan" and rules.target in others:
            needed, most = needed | {rules.target}, 2
        most = 0 if child == rules.target else min(most, rules.max_parents or most)
        subsets = (itertools.combinations(others, size) for size in range(most + 1))
        options.append([nodes for nodes in itertools.chain(*subsets) if needed <= set(nodes)])
    for graph in itertools.product(*options):
        try:
            TopologicalSorter(dict(enumerate(graph))).prepare()
        except CycleError:
            continue
        yield graph


@pytest.mark.parametrize(
    ("kinds", "rules"), [(MIXED, CLIMB), (["category"] * 4, CLIMB), (["category"] * 4, BDEU)]
)
def test_scores_equal_the_plain_formulas(kinds, rules):
    sample = tangled(0, kinds)
    if "real" not in kinds:  # with a level that never occurs
        sample = with_sizes(sample, (3, *sample.sizes[1:]))
    plain = plain_scorer(sample, rules)
    for graph in list(legal_graphs(sample, rules))[::-13]:
        assert score(sample, rules, graph) == pytest.approx(plain(graph), rel=1e-11)


@pytest.mark.parametrize("leaf", LEAVES)
@pytest.mark.parametrize("small", [1 << 15, 64], ids=["one table", "diagonal blocks"])
def test_scores_of_any_leaf_equal_the_plain_formulas(leaf, small, monkeypatch):
    monkeypatch.setattr("softcount.learning.structure.leaf_scores.SMALL", small)
    monkeypatch.setattr("softcount.learning.structure.leaf_scores.MOST_CELLS", 100 * small)
    drawn = tangled(1, ["category"] * 3 + [leaf], 300)
    many = np.random.default_rng(0).permutation(300) // 3  # some settings have too few rows
    sample = sample_of(drawn.weights, many=many, **dict(zip(drawn.names, drawn.cells, strict=True)))
    plain = plain_scorer(sample, CLIMB)
    for parents in (), (1,), (2, 3), (1, 2, 3), (0,):
        graph = ((),) * 4 + (parents,)
        assert score(sample, CLIMB, graph) == pytest.approx(plain(graph), rel=1e-10)


@pytest.mark.parametrize("leaf", LEAVES)
@pytest.mark.parametrize("rules", EVERY_METHOD, ids=lambda rules: rules.method)
def test_every_method_finds_the_best_parents_of_any_leaf(leaf, rules):
    sample = tangled(4, ["category"] * 3 + [leaf], 1500)
    plain, graphs = plain_scorer(sample, rules), list(legal_graphs(sample, rules))
    if rules.is_tree:
        graphs = [graph for graph in graphs if sum(not nodes for nodes in graph) == 1]
    found = run(sample, rules)
    assert found[3]
    assert plain(found) == pytest.approx(max(map(plain, graphs)), rel=1e-10)


@pytest.mark.parametrize(("leaf", "level"), [("gamma", 1.0), ("wait", 0.0)])
def test_a_leaf_gains_nothing_where_its_density_has_no_bound(leaf, level):
    random = np.random.default_rng(0)
    group = np.arange(400) < 5
    values = np.where(group, level, random.exponential(size=400))
    assert run(sample_of(group=group * 1, **{leaf: values})) == ((), ())


def test_a_family_with_more_settings_than_a_word_can_number():
    random = np.random.default_rng(0)
    first = random.integers(2, size=60)
    columns = {f"copy{node}": np.zeros(60, int) for node in range(70)}
    sample = sample_of(first=first, **columns, child=first)
    sample = with_sizes(sample, (2,) * 72)
    sample = replace(sample, weights=np.full(60, 1 / 60))  # no penalty at N = 1
    alone = ((),) * 71
    gain = score(sample, BDEU, (*alone, tuple(range(71)))) - score(sample, BDEU, (*alone, ()))
    # The child copies a parent and the prior is tiny, so each of two settings costs ln 2.
    assert gain == pytest.approx(-2 * math.log(2) - plain_family(sample, BDEU, 71, ()))


@pytest.mark.parametrize("seed", range(24))
def test_trees_are_the_best_of_all_trees(seed):
    sample = tangled(seed, [["category"] * 5, MIXED, ["category"] + ["real"] * 4][seed % 3])
    rules = [
        SearchRules("chow-liu"),
        SearchRules("chow-liu", target=2),
        SearchRules("tan", target=0),
    ][seed // 3 % 3]
    if seed >= 9:
        pairs = np.random.default_rng(seed).permutation(list(itertools.permutations(range(5), 2)))
        required = frozenset([(2, 3)] * (seed % 2))
        forbidden = frozenset(map(tuple, pairs[:9].tolist())) - required
        rules = replace(rules, required=required, forbidden=forbidden)
    plain, graphs = plain_scorer(sample, rules), list(legal_graphs(sample, rules))
    best = max(graphs, key=lambda graph: (len(arcs(graph)), plain(graph)))
    found = run(sample, rules)
    assert found in graphs
    assert len(arcs(found)) == len(arcs(best))
    assert plain(found) == pytest.approx(plain(best), rel=1e-11)


@pytest.mark.parametrize("seed", range(18))
def test_hill_climbing_finds_the_best_of_all_small_graphs(seed):
    sample = tangled(seed, MIXED if seed % 3 == 0 else ["category"] * 4, 1500)
    rules = BDEU if seed % 3 == 1 else CLIMB
    if seed >= 9:
        rules = replace(rules, required=frozenset({(1, 3)}), forbidden=frozenset({(0, 2), (0, 1)}))
        rules = replace(rules, max_parents=1 + seed % 2)
    plain, graphs = plain_scorer(sample, rules), list(legal_graphs(sample, rules))
    found = run(sample, rules)
    assert found in graphs
    assert plain(found) == pytest.approx(max(map(plain, graphs)), rel=1e-11)


def known_network(n_rows):
    random = np.random.default_rng(1)
    a, b = random.integers(2, size=n_rows), random.integers(3, size=n_rows)
    c = (random.random(n_rows) < 0.1 + 0.3 * a + 0.25 * b) * 1
    x, y = random.normal(size=n_rows), random.normal(scale=1 + b)
    z = (2 * c - 1) * x + y + random.normal(size=n_rows)
    sample = sample_of(a=a, b=b, c=c, x=x, y=y, z=z, count=random.poisson(2 + 3 * a))
    return sample, ((), (), (0, 1), (), (1,), (2, 3, 4), (0,))


def test_a_mixed_network_is_recovered_on_any_number_of_threads():
    sample, truth = known_network(12_000)
    assert run(sample) == run(sample, n_jobs=3) == truth


@pytest.mark.parametrize(("unit", "offset"), [(1, 1e9), (1e-200, 0), (1e200, 0)])
def test_units_and_offsets_change_only_the_jacobian(unit, offset):
    sample, truth = known_network(2000)
    pairs = zip(sample.cells, kinds_of(sample), strict=True)
    moved = replace(sample, cells=tuple(c * unit + offset if k == "real" else c for c, k in pairs))
    assert run(moved) == truth
    expected = score(sample, CLIMB, truth) - 3 * 2000 * math.log(unit)
    assert score(moved, CLIMB, truth) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("offset", [0, 1e13])
def test_families_that_cannot_be_estimated_never_win(offset):
    random = np.random.default_rng(0)
    x, group = random.normal(size=300), random.integers(3, size=300)
    sample = sample_of(
        group=group,
        pairs=np.arange(300) // 2,
        celsius=x + offset,
        fahrenheit=1.8 * x + 32 + offset,
        constant=np.full(300, 0.1 + offset),
        step=group * 0.7 + offset,
        count=np.zeros(300),
    )
    empty = ((),) * 7
    assert run(sample) == empty
    for graph in ((), (), (1,), (), (), (), ()), ((), (), (), (2, 4), (0, 2), (0,), (0,)):
        assert -np.inf < score(sample, CLIMB, graph) < score(sample, CLIMB, empty)


def test_a_rare_level_does_not_hide_an_arc():
    random = np.random.default_rng(0)
    group = np.append(random.integers(2, size=200), 2)
    assert run(sample_of(group=group, x=random.normal(3.0 * group))) == ((), (0,))


def test_nearly_collinear_columns_end_the_search():
    random = np.random.default_rng(0)
    causes = random.normal(size=(2, 500))
    columns = random.normal(size=(8, 2)) @ causes + 2e-5 * random.normal(size=(8, 500))
    sample = sample_of(**{f"x{node}": column for node, column in enumerate(columns)})
    assert score(sample, CLIMB, run(sample)) > score(sample, CLIMB, ((),) * 8) + 10_000


def test_a_table_that_is_too_large_is_used_only_if_required():
    wide = np.arange(6000) % 3000
    sample = sample_of(a=wide, b=wide, c=wide % 2)
    assert run(sample, SearchRules("chow-liu")) == ((), (2,), (0,))
    assert (0, 1) in arcs(run(sample, replace(CLIMB, required=frozenset({(0, 1)}))))


def test_the_start_is_kept_unless_beaten_and_mended_if_illegal():
    random = np.random.default_rng(0)
    bits = random.integers(2, size=(5, 2000))
    # No single arc, nor two, shows a parity, so only the start can supply it.
    sample = sample_of(**dict(zip("abcde", bits, strict=True)), odd=bits.sum(axis=0) % 2)
    start = ((1, 2, 3, 4, 5), (), (), (), (), ())
    found = run(sample, start=start)
    assert score(sample, CLIMB, found) >= score(sample, CLIMB, start)
    assert score(sample, CLIMB, start) > score(sample, CLIMB, run(sample))
    assert run(sample, start=found) == found
    rules = replace(CLIMB, required=frozenset({(0, 1)}), max_parents=1)
    assert run(sample, rules, start) == ((), (0,), (), (), (), ())


def test_a_tie_between_directions_goes_by_name():
    a, b = tangled(2, ["category"] * 2).cells
    for rules in CLIMB, SearchRules("chow-liu"):
        assert run(sample_of(a=a, b=b), rules) == ((), (0,))
        assert run(sample_of(b=a, a=b), rules) == ((1,), ())
    assert run(sample_of(a=a, b=b), start=((1,), ())) == ((1,), ())


@pytest.mark.parametrize("rules", EVERY_METHOD, ids=lambda rules: rules.method)
@pytest.mark.parametrize("kinds", [["category"] * 9, [*MIXED, *MIXED]], ids=["plain", "mixed"])
def test_copies_and_orders_change_nothing(rules, kinds):
    random = np.random.default_rng(0)
    sample = tangled(3, kinds)
    sample = replace(  # a twin column makes exact ties
        sample,
        cells=(*sample.cells[:5], sample.cells[0], *sample.cells[6:]),
        weights=random.integers(1, 4, 400) * 1.0,
    )
    rows = random.permutation(np.repeat(np.arange(400), sample.weights.astype(int)))
    order = random.permutation(len(kinds)).tolist()
    cells = [
        random.permutation(size).astype(np.uint8)[column[rows]] if size else column[rows]
        for column, size in zip(sample.cells, sample.sizes, strict=True)
    ]
    other = SearchRows(sample.columns, tuple(cells), np.ones(len(rows))).reordered(order)
    found = run(other, rules if rules.target is None else replace(rules, target=order.index(0)))
    assert {(order[a], order[b]) for a, b in arcs(found)} == arcs(run(sample, rules)) != set()


@pytest.mark.parametrize("rules", [*EVERY_METHOD, BDEU])
def test_threads_change_nothing_among_categories(rules, monkeypatch):
    monkeypatch.setattr("softcount.learning.structure.categorical_scores.WORTH_THREADS", 0)
    sample = tangled(0, ["category"] * 12, 3000)
    assert run(sample, rules, n_jobs=3) == run(sample, rules)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (
            SearchRules("hill-climb", required={(2, 3), (3, 2)}),
            "cycle, 'real2' -> 'real3' -> 'real2'",
        ),
        (SearchRules("tan", required={(2, 3)}, forbidden={(2, 3)}), "'real2' -> 'real3' is both"),
        (SearchRules("hill-climb", required={(2, 0)}), "'real2' -> 'category0' is not possible"),
        (SearchRules("hill-climb", required={(4, 2)}), "cannot have a count parent"),
        (SearchRules("hill-climb", required={(0, 2), (1, 2)}, max_parents=1), "'real2' must have"),
        (SearchRules("chow-liu", required={(0, 2), (1, 2)}), "A tree gives 'real2' one parent"),
        (SearchRules("chow-liu", required={(0, 2)}, target=2), "'real2' is the root"),
        (SearchRules("tan", required={(2, 3)}, target=0, max_parents=1), "'real3' must have"),
        (SearchRules("tan", target=2), "The class 'real2' is a real column"),
        (SearchRules("tan"), "needs a target"),
        (BDEU, "not the numbers in 'real2', 'real3', 'count4'"),
    ],
)
def test_contradictions_are_refused_by_name(rules, message):
    with pytest.raises(SoftcountError, match=message):
        run(tangled(0, MIXED), rules)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_parents": -1}, "max_parents must be"),
        ({"criterion": "bdeu", "prior": BDeu(0.0)}, "sample_size must be above 0"),
        ({"criterion": "bde"}, "criterion must be one of 'bic', 'bdeu'"),
        ({"search": "hillclimb"}, "search must be one of .*'hill-climb'"),
    ],
)
def test_wrong_arguments_never_reach_the_search(arguments, message):
    network = BayesNet(search="hill-climb").set_params(**arguments)
    with pytest.raises(SoftcountError, match=message):
        network.fit({"a": list("xyxy"), "b": list("uuvv")})


@pytest.mark.usefixtures("reference")
def test_alarm_scores_above_pyagrum_and_the_true_network():
    pyagrum, pandas = pytest.importorskip("pyagrum"), pytest.importorskip("pandas")
    network = pyagrum.loadBN(str(REFERENCE / "networks" / "alarm.bif"))
    random, drawn = np.random.default_rng(0), {}
    for node in network.topologicalOrder():
        table = network.cpt(node)
        probabilities = table.toarray()[tuple(drawn[name] for name in table.names[:0:-1])]
        ends = probabilities.cumsum(-1)[..., :-1]
        drawn[table.names[0]] = (random.random((20_000, 1)) > ends).sum(-1)
    drawn = {network.variable(node).name(): None for node in sorted(network.nodes())} | drawn
    labels = {name: np.array(network.variable(name).labels())[drawn[name]] for name in drawn}
    learner = pyagrum.BNLearner(pandas.DataFrame(labels), network)
    learner.useScoreBIC().useNoPrior().setNumberOfThreads(1)
    rivals = network, learner.useGreedyHillClimbing().learnDAG()
    rivals += (learner.useLocalSearchWithTabuList().learnDAG(),)
    sample = sample_of(**drawn)
    found = score(sample, CLIMB, run(sample))
    for rival in rivals:
        graph = tuple(tuple(sorted(rival.parents(node))) for node in range(37))
        theirs = score(sample, CLIMB, graph)
        names = [[sample.names[node] for node in nodes] for nodes in graph]
        in_bits = sum(map(learner.score, sample.names, names))
        assert theirs == pytest.approx(in_bits * math.log(2), rel=1e-9)
        assert found >= theirs
