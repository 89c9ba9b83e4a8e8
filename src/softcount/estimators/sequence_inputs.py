"""SHIM."""

from typing import Any

import numpy as np

from softcount.arrays import Flags
from softcount.errors import SoftcountError
from softcount.learning import settings
from softcount.models.hmm.fit import HMMFit
from softcount.tables.sequence_inputs import SequenceInputs as SequenceInputs
from softcount.tables.sequence_inputs import announce_lengths_as_y as announce_lengths_as_y
from softcount.tables.sequence_inputs import timeline_of as timeline_of

require_allowed_labels = HMMFit.require_allowed_labels


def allowed_of(allowed: Any, n_states: int) -> Flags | None:
    if allowed is None:
        return None
    if isinstance(allowed, str):
        ahead = np.arange(n_states) - np.arange(n_states)[:, None]
        named = {
            "left-to-right": ahead >= 0,
            "line": (ahead == 0) | (ahead == 1),
            "ring": ahead % n_states <= 1,
        }
        return np.asarray(named[settings.one_of("A name for allowed", allowed, tuple(named))])
    table = np.array(allowed, object)
    if table.shape != (n_states, n_states) or not all(x in (0, 1) for x in table.flat):
        raise SoftcountError(
            f"allowed must be a {n_states} × {n_states} table of True and False, with a row for "
            "each state that a move leaves."
        )
    if len(stuck := np.flatnonzero(~table.astype(bool).any(axis=1))):
        raise SoftcountError(
            f"allowed[{stuck[0]}] allows no move. To make that state final, allow it to stay."
        )
    return np.ascontiguousarray(table, bool)
