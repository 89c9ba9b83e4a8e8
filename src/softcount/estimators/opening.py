"""SHIM."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from softcount.tables.inputs import Inputs
from softcount.tables.parts import opening
from softcount.tables.resources import Resources
from softcount.tables.sequence_inputs import announce_lengths_as_y


@contextmanager
def opened(
    model: Any, read: Any, X: Any, labels: Any, weights: Any, timeline: Any = None, **options: Any
) -> Iterator[Inputs]:
    with opening.opened(
        X,
        labels,
        weights,
        Resources(model.n_jobs, model.memory),
        read=read,
        timeline=timeline,
        lengths=options.get("lengths"),
        is_known=not options.get("anew"),
    ) as inputs:
        announce_lengths_as_y(options.get("y"), inputs.table.n_rows)
        yield inputs
