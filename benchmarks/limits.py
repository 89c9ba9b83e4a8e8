"""How near a pass comes to the machine's limit, and how it grows with the problem."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from chains import sticky_clouds
from measuring import REPEATS, Side, Workloads, peak_megabytes, seconds
from mixtures import answers, clouds
from networks import DATA, with_gaps

from softcount import HMM, BayesNet, Mixture, load
from softcount.threads import Threads, spans

PLAIN = {"tol": 0, "accelerate": False}
STEPS = 10


def _steps(model: Any, table: Any, start: Any = None, **arguments: Any) -> Side:
    """Plain EM steps, by default from a rough fit to the first rows."""
    start = start or model.set_params(n_init=1, max_iter=1).fit(table[:5_000])
    settings = model.get_params(deep=False) | PLAIN
    return lambda steps: type(model)(**settings | {"max_iter": steps}).fit(
        table, start=start, **arguments
    )


def _one_pass(side: Side) -> float:
    """From the best times, as the machine's rates are."""
    short, long = (min(seconds(partial(side, n)) for _ in range(REPEATS)) for n in (1, 1 + STEPS))
    return (long - short) / STEPS


def _gaussians(rows: int, columns: int, states: int) -> tuple[Side, float, float]:
    """With its arithmetic and its bytes. Per state, two triangular products of each row."""
    side = _steps(Mixture(states), clouds(rows, columns, states)[0])
    return side, rows * states * (2 * columns * (columns + 1) + 6 * columns), rows * columns * 8


def _classes(rows: int, items: int, levels: int, states: int) -> tuple[Side, float, float]:
    """Per item and state, one addition to score and one to count."""
    side = _steps(Mixture(states, columns="category"), answers(rows, items, levels, states))
    return side, 2 * rows * items * states, rows * items


def _chain(states: int) -> tuple[Side, float, float]:
    """Per step, three products with the transitions, and the Gaussians."""
    lengths = [1_000] * 500
    values, start = sticky_clouds(lengths, states)
    side = _steps(HMM(states, covariance="diag"), values, start, lengths=lengths)
    return side, len(values) * states * (6 * states + 8 * values.shape[1]), values.nbytes


def _network() -> tuple[Side, float, float]:
    """Its 1,039 clique entries meet 2.3 factors each, going up and coming down."""
    truth = load(DATA / "networks" / "alarm.bif")
    table: pl.DataFrame = with_gaps(truth.sample(100_000), 0.2)
    return (
        _steps(BayesNet(truth.structure), table, truth),
        len(table) * 1_039 * 7,
        table.height * 37,
    )


def _machine() -> tuple[float, float]:
    """The best rates of a large matrix product and of a threaded sum, on all cores."""
    matrix, numbers = np.random.default_rng(0).random((3_000, 3_000)), np.ones(1 << 26)
    product = min(seconds(lambda: matrix @ matrix) for _ in range(REPEATS))
    with Threads(None) as threads:
        pieces = [numbers[span] for span in spans(len(numbers), 1 << 21)]
        reading = min(seconds(lambda: threads.run(np.max, pieces)) for _ in range(REPEATS))
    return 2 * len(matrix) ** 3 / product, numbers.nbytes / reading


def shares() -> None:
    """Exponentials, logarithms and moves of data count for nothing, so small models look slow."""
    flops, bandwidth = _machine()
    works = {
        "Gaussians, 500k × 2, K=4": partial(_gaussians, 500_000, 2, 4),
        "Gaussians, 500k × 10, K=8": partial(_gaussians, 500_000, 10, 8),
        "Gaussians, 100k × 32, K=16": partial(_gaussians, 100_000, 32, 16),
        "Latent classes, 200k × 20, K=5": partial(_classes, 200_000, 20, 4, 5),
        "HMM, 500k steps × 3, K=8": partial(_chain, 8),
        "HMM, 500k steps × 3, K=32": partial(_chain, 32),
        "ALARM, 100k rows": _network,
    }
    print(
        f"\n| Pass | ms | GFLOP/s | Of {flops / 1e9:.0f} GFLOP/s | Of {bandwidth / 1e9:.0f} GB/s |"
    )
    print("|---|---|---|---|---|")
    for name, make in works.items():
        side, arithmetic, size = make()
        taken = _one_pass(side)
        print(
            f"| {name} | {taken * 1e3:.1f} | {arithmetic / taken / 1e9:.1f} "
            f"| {arithmetic / taken / flops:.0%} | {size / taken / bandwidth:.0%} |",
            flush=True,
        )


def growth() -> None:
    """Time per pass, and a fit's memory, when one size is ten times as large."""
    cases: dict[str, tuple[Any, tuple[int, ...], int, str]] = {
        "Gaussians: rows from 100k": (_gaussians, (100_000, 6, 4), 0, "10×"),
        "Gaussians: columns from 6": (_gaussians, (100_000, 6, 4), 1, "100×"),
        "Gaussians: components from 4": (_gaussians, (100_000, 6, 4), 2, "10×"),
        "Classes: rows from 100k": (_classes, (100_000, 20, 4, 4), 0, "10×"),
        "Classes: items from 20": (_classes, (100_000, 20, 4, 4), 1, "10×"),
        "Classes: levels from 4": (_classes, (100_000, 20, 4, 4), 2, "1×"),
        "Classes: components from 4": (_classes, (100_000, 20, 4, 4), 3, "10×"),
        "HMM: states from 4": (_chain, (4,), 0, "100×"),
    }
    print("\n| Ten times the… | Time | The algorithm's | MB | MB then |\n|---|---|---|---|---|")
    for name, (make, sizes, place, needed) in cases.items():
        larger = [size * 10 if at == place else size for at, size in enumerate(sizes)]
        sides = [make(*shape)[0] for shape in (sizes, larger)]
        (before, after), memory = (
            map(_one_pass, sides),
            [peak_megabytes(partial(s, 1)) for s in sides],
        )
        print(
            f"| {name} | {after / before:.1f}× | {needed} | {memory[0]:,.0f} | {memory[1]:,.0f} |",
            flush=True,
        )


WORKLOADS: Workloads = {}
TABLES = {"shares": shares, "growth": growth}
