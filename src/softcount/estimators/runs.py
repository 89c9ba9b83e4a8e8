# SHIM
from typing import Any

from softcount.learning.checkpoints import Watch, watch_for
from softcount.learning.fit import announce_interrupted as announce_interrupted
from softcount.learning.settings import remaining as remaining


def watch_of(model: Any, start: Any, is_first: bool) -> Watch:
    arguments = model.get_params(deep=False)
    return watch_for(type(model).__name__, arguments, start) if is_first else Watch()
