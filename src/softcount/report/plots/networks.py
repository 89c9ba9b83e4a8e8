"""Pictures of a network. The graph is drawn in layers, with every arc pointing the same way."""

from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter

from softcount.arrays import Floats
from softcount.report.context import ReportContext
from softcount.report.plots.canvas import INK, Canvas, label, rows_axis
from softcount.report.wording import color, short
from softcount.tables.containers import to_polars

MOST_NODES = 45
MOST_FINDINGS = 15
SWEEPS, TRIES = 7, 30
LANE = 1.5  # the room for an arc to pass through a layer
Spot = Any  # a node, or (parent, child, layer) where an arc passes through a layer


def _layers(nodes: list[int], arcs: list[tuple[int, int]]) -> tuple[list[list[Spot]], list[Any]]:
    """`nodes` has parents first. Gives the layers, ordered for few crossings, and the routes."""
    depth = dict.fromkeys(nodes, 0)
    for node in nodes:
        depth[node] = max((depth[a] + 1 for a, b in arcs if b == node), default=0)
    for node in reversed(nodes):  # as near to its children as it can be
        depth[node] = min((depth[b] - 1 for a, b in arcs if a == node), default=depth[node])
    routes: list[list[Spot]] = [
        [a, *((a, b, at) for at in range(depth[a] + 1, depth[b])), b] for a, b in arcs
    ]
    layers: list[list[Spot]] = [[] for _ in range(max(depth.values()) + 1)]
    for spot in [*nodes, *(spot for route in routes for spot in route[1:-1])]:
        layers[spot[2] if isinstance(spot, tuple) else depth[spot]].append(spot)
    before, after = defaultdict(list), defaultdict(list)
    for a, b in (pair for route in routes for pair in pairwise(route)):
        before[b].append(a)
        after[a].append(b)
    random, best, fewest = np.random.default_rng(0), layers, np.inf
    for _ in range(1 + min(TRIES, 3000 // sum(map(len, layers)))):
        place = {spot: random.random() for own in layers for spot in own}
        for sweep in range(SWEEPS):
            near = after if sweep % 2 else before
            for own in layers[:: -1 if sweep % 2 else 1]:
                own.sort(key=lambda spot: fmean(place[x] for x in near[spot] or [spot]))
                place |= {spot: (at + 0.5) / len(own) for at, spot in enumerate(own)}
        steps = [np.array([(place[a], place[b]) for a in own for b in after[a]]) for own in layers]
        count = sum(((own[:, None] - own).prod(axis=2) < 0).sum() for own in steps if len(own))
        if count < fewest:
            best, fewest = [list(own) for own in layers], count
    return best, routes


def _neighbourhood(graph: Any, first: list[int]) -> set[int]:
    """These nodes, and then those nearest to them."""
    kept = list(first)
    for node in kept:
        kept += [own for own in (*graph.parents[node], *graph.children[node]) if own not in kept]
        if len(kept) >= MOST_NODES:
            break
    return set(kept[:MOST_NODES])


def graph(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    net = subject.fitted.graph
    kept = {net.places[name] for name in subject.among(columns, list(net.names), "node")}
    if columns is None and len(kept) > MOST_NODES:
        busiest = sorted(kept, key=lambda n: -len(net.parents[n]) - len(net.children[n]))
        kept = _neighbourhood(net, busiest[:1])
    nodes = [node for node in net.order if node in kept]
    layers, routes = _layers(nodes, [(a, b) for b in nodes for a in net.parents[b] if a in kept])
    names = {node: short(net.names[node], 22) for node in nodes}
    # In units of the font's size. Layers are rows, or columns if that leaves the names larger.
    widths = {node: 0.6 * len(name) + 2.2 for node, name in names.items()}
    as_rows = max(sum(widths.get(spot, LANE) for spot in own) for own in layers)
    spans = np.array([max(widths.get(spot, 0) for spot in own) + 4 for own in layers])
    points = 72 * (canvas.ax.figure.get_figwidth() * 0.75 if canvas.ax else canvas.width - 0.2)
    is_rows = as_rows <= max(spans.sum(), points / 9.5)
    size, where = min(points / (as_rows if is_rows else spans.sum()), 10), dict[Spot, Floats]()
    halves: dict[Spot, Floats] = {}  # from a spot to the far side of its layer
    tallest = max(sum(2.6 if spot in names else 0.7 for spot in own) for own in layers)
    for at, own in enumerate(layers):
        room = np.array(
            [widths.get(s, LANE) if is_rows else 2.6 if s in names else 0.7 for s in own]
        )
        across = (room.cumsum() - room / 2) / room.sum()
        along = (
            (at + 0.5) / len(layers)
            if is_rows
            else (spans[:at].sum() + spans[at] / 2) / spans.sum()
        )
        half = np.array(
            [0, -0.22 / len(layers)] if is_rows else [(spans[at] / 2 - 1) / spans.sum(), 0]
        )
        halves |= dict.fromkeys(own, half)
        for spot, x in zip(own, across, strict=True):
            where[spot] = np.array([x, 1 - along] if is_rows else [along, 1 - x])
    height = size * (5.6 * len(layers) if is_rows else tallest) / 72
    ax, boxes = canvas("The network", float(np.clip(height + 0.2, 1.2, 9.5)), None), {}
    for node, name in names.items():
        is_hidden = node in net.hidden
        style = {"boxstyle": "round,pad=0.4", "linewidth": 0.9, "edgecolor": color(is_hidden)}
        style |= (
            {"facecolor": "white", "linestyle": "--"} if is_hidden else {"facecolor": "#eaf2fa"}
        )
        text = ax.text(*where[node], label(name), size=size, color=INK, ha="center", va="center")
        text.set(bbox=style, in_layout=False)
        boxes[node] = text
    for route in routes:
        # An arc runs straight through a layer, and bends only between the layers.
        lanes = [where[spot] + side * halves[spot] for spot in route for side in (-1, 1)]
        lanes = lanes[2:-2] if is_rows else lanes[1:-1]  # sideways, it also clears both columns
        spots = [where[route[0]], *lanes, where[route[-1]]]
        bends = [p for a, b in pairwise(spots[1:-1]) for p in (a, (a + b) / 2)] + spots[1:-1][-1:]
        codes = [Path.MOVETO, *[Path.CURVE3 if bends else Path.LINETO] * (len(bends) + 1)]
        ax.add_artist(_Arc(Path([spots[0], *bends, spots[-1]], codes), boxes[route[-1]], size))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    told = (
        "Each arc leads from a parent to a node whose table depends on it. It need not be a cause."
    )
    told += " Dashed nodes are hidden." * bool(kept & set(net.hidden))
    if columns is None and len(kept) < len(net.nodes):
        told += f" These {len(kept)} of {len(net.nodes):,} nodes lie around the best connected one."
    return told


class _Arc(FancyArrowPatch):
    """A curve that stops at the edge of its child's box, wherever the layout puts that."""

    def __init__(self, route: Path, child: Any, size: float) -> None:
        super().__init__((0, 0), (1, 1), arrowstyle="-|>", mutation_scale=size, shrinkA=0)
        self.set(color="#7d8b9a", linewidth=0.9, in_layout=False)
        self.route, self.child = route, child
        self.set_connectionstyle(self._connect)  # type: ignore[arg-type]  # any callable will do

    def _connect(self, *_: Any, **__: Any) -> Path:
        route: Any = self.route.transformed(self.child.get_transform())
        steps = np.linspace(0, 1, 80)
        points = np.vstack([curve(steps) for curve, _ in list(route.iter_bezier())[1:]])
        box = self.child.get_window_extent().padded(0.5 * self.get_mutation_scale() * self._inch)
        inside = ((points > box.min) & (points < box.max)).all(axis=1)
        points = points[: max(int(inside.argmax()) + 1, 2)]
        # The head takes the last stretch, so that must be long enough to hold it.
        far = np.hypot(*(points - points[-1]).T) > 0.5 * self.get_mutation_scale() * self._inch
        return Path([*points[far][::4], points[-1]] if far.any() else points[[0, -1]])

    @property
    def _inch(self) -> float:
        return float(self.child.figure.dpi / 72)


def informative(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    target = (
        subject.focus
        if columns is None
        else subject.among(columns, list(subject.columns), "node")[0]
    )
    found = to_polars(subject.model.informative(target)).head(MOST_FINDINGS)
    ax = canvas(f"What tells most about {short(target)}", 0.26 * len(found) + 1, "x")
    ax.barh(range(len(found)), found["share"], 0.65, color=color(0))
    rows_axis(ax, list(map(label, found["column"])))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Share of its uncertainty that the finding removes")
    return "Each finding on its own: its mutual information with the target, over its entropy."
