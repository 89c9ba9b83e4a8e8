"""What all fits keep of their encoded parts, and how their ends are told."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from softcount.errors import Interrupted, SoftcountError, counted, notice
from softcount.learning import settings
from softcount.learning.checkpoints import signature
from softcount.learning.watch import Watch
from softcount.models.fit import Record
from softcount.tables.encoding import Rows

# These change how a fit is run or how long, and not its path.
INCIDENTAL = ("n_jobs", "memory", "checkpoint", "progress", "max_iter")


@dataclass(frozen=True)
class Counts:
    """Of encoded rows."""

    n_rows: int
    weight: float  # of those that show anything
    empty_cells: Mapping[str, int]
    labels: frozenset[int] = frozenset()  # positions among the states

    @classmethod
    def of(cls, rows: Rows, empty_cells: Mapping[str, int]) -> Self:
        shown: Any = [] if rows.labels is None else np.flatnonzero(np.bincount(rows.labels + 1)[1:])
        return cls(len(rows), float(rows.weights.sum()), empty_cells, frozenset(map(int, shown)))

    def __add__(self, other: Self) -> Self:
        empty_cells = {name: x + other.empty_cells[name] for name, x in self.empty_cells.items()}
        return type(self)(
            self.n_rows + other.n_rows,
            self.weight + other.weight,
            empty_cells,
            self.labels | other.labels,
        )


def watch_of(model: Any, start: Any, is_first: bool) -> Watch:
    """Only a first fit that takes steps has a checkpoint."""
    if model.checkpoint is None or not is_first or model.max_iter == 0:
        return Watch()
    if not isinstance(model.checkpoint, str | os.PathLike):
        raise SoftcountError(f"checkpoint must be the path of a file, not {model.checkpoint!r}.")
    path = Path(model.checkpoint).expanduser()
    if not path.parent.is_dir():
        raise SoftcountError(f"Cannot write {path}: there is no folder {path.parent}.")
    given = {name: x for name, x in model.get_params(deep=False).items() if name not in INCIDENTAL}
    return Watch(path=path, settings=signature(type(model), given, start))


def announce_interrupted(record: Record, watch: Watch) -> bool:
    """Whether Ctrl-C cut the fit short."""
    if is_cut := watch.stop.is_set() and not record.converged:
        resumes = watch.path and watch.path.exists()
        notice(
            f"Interrupted after {counted(len(record.history) - 1, 'step')}. The model is the best "
            f"so far, and has not converged.{' Run again to resume.' if resumes else ''}",
            Interrupted,
        )
    return is_cut


def remaining(forget: Any) -> float:
    """The share of their weight that earlier rows keep."""
    if not (share := settings.number("forget", forget, 0)) < 1:
        raise SoftcountError(f"forget must be from 0 to below 1, not {forget!r}.")
    return 1 - share
