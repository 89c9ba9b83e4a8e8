"""What can still work in a forked child, which inherits none of its parent's threads.

If the parent has used Polars' threads, a query in the child waits for them for ever. Making a
series, casting it and reading it out need none, and scoring makes do with those.
"""

import os
from contextlib import suppress
from pathlib import Path

from softcount.errors import SoftcountError

POOLS = "polars-0", "rayon-", "async-executor"  # how the names of Polars' threads begin

_has_started = False  # whether Polars had threads at the last fork
_is_stranded = False


def _before_fork() -> None:
    global _has_started
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has ended
            _has_started = _has_started or name.read_bytes().decode("latin-1").startswith(POOLS)


def _in_child() -> None:
    global _is_stranded
    _is_stranded = _has_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def is_stranded() -> bool:
    """Tell whether this process was forked from one in which Polars had started its threads."""
    return _is_stranded


def require_threads(what: str) -> None:
    """Fail at once where Polars would hang."""
    if _is_stranded:
        raise SoftcountError(
            f"{what} cannot work in a process that was forked after Polars had started its "
            "threads. Start processes by 'spawn', as with multiprocessing.get_context('spawn'), or "
            "do not preload the application. Scoring records, arrays and pandas tables does work."
        )
