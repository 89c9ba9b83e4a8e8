"""What an HMM's file holds beyond a mixture's."""

from functools import partial
from typing import Any

import numpy as np

from softcount.formats import model_file
from softcount.formats.document import ChainDocument
from softcount.formats.envelope import require
from softcount.formats.values import plain
from softcount.models.hmm.fit import HMMFit
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.tables.sequences import Timeline
from softcount.tables.times import Step


def body(fitted: HMMFit) -> dict[str, Any]:
    timeline = fitted.timeline
    return {
        "allowed": plain(fitted.model.chain.allowed),
        "sequence": timeline.sequence,
        "time": timeline.time,
        "step": timeline.step and timeline.step._asdict(),
        "fills": timeline.fills,
        **model_file.body(fitted),
    }


def read(text: str) -> HMMFit:
    document = ChainDocument.model_validate_json(text)
    rows, size = document.allowed, len(document.states)
    is_sound = rows is None or (len(rows) == size and all(len(r) == size and any(r) for r in rows))
    require(is_sound, "`allowed` must be states by states, with a move from each.")
    step = Step(**document.step.model_dump()) if document.step else None
    require(not step or step.is_sound, "The step must be a whole number of days or months.")
    names = [name for name in (document.sequence, document.time) if name is not None]
    names += [column.name for column in document.columns]
    require(len(set(names)) == len(names), "Column names repeat.")
    blank = partial(HiddenMarkovModel.blank, allowed=None if rows is None else np.array(rows))
    return HMMFit(
        **model_file.fields_in(document, blank),
        timeline=Timeline(document.sequence, document.time, step, document.fills),
    )
