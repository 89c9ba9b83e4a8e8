"""The threads and the memory that a computation may use."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil
from pydantic import ByteSize, TypeAdapter, ValidationError

from softcount import checks
from softcount.errors import SoftcountError
from softcount.threads import Threads
from softcount.types import MemorySize

BYTE_SIZE = TypeAdapter(ByteSize)
USUAL_MEMORY = 1 << 30  # beyond this, a file is streamed even if the machine could hold it
CGROUP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in versions 2 and 1
WORKING_COPIES = 4  # times a table's size, to fit it in memory


@cache
def machine_memory(root: Path = Path("/")) -> int:
    """Count the bytes of memory, or fewer if a control group or `ulimit -v` allows no more."""
    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in CGROUP_FILES:
                for folder in Path(group), *Path(group).parents:  # each may set a limit
                    file = (
                        root / f"sys/fs/cgroup/{controllers}/{folder}/{CGROUP_FILES[controllers]}"
                    )
                    with suppress(OSError, ValueError):  # there is none, or it is "max"
                        limits.append(int(file.read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_room(n_cells: int, what: str, remedy: str) -> None:
    """Refuse at once a result that could not be held, rather than be killed for its memory."""
    size = 3 * 8 * n_cells  # as drawn, as decoded, and in the user's table
    if size > machine_memory():
        raise SoftcountError(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, and there are "
            f"{machine_memory() / 1e9:,.1f}. {remedy}"
        )


class Budget(NamedTuple):
    """The bytes that a table's cells, and the work on them, may take."""

    memory: int

    def holds(self, size: float) -> bool:
        """Tell whether a table of so many bytes can be fitted in memory."""
        return WORKING_COPIES * size <= self.memory

    @property
    def part(self) -> int:
        """The bytes in one part of a table that is streamed."""
        return min(max(self.memory // 32, 1 << 13), 1 << 25)


@dataclass(frozen=True)
class Resources:
    """An estimator's `n_jobs` and `memory`, which are checked when they are used."""

    n_jobs: int | None = None
    memory: MemorySize | None = None

    def threads(self) -> Threads:
        """Make the threads. Work that maps many times keeps their pool, by a `with` statement."""
        return checks.threads(self.n_jobs)

    @property
    def limit(self) -> int:
        """The memory in bytes, which by default is half of the machine's or container's."""
        memory = self.memory
        if memory is None:
            return machine_memory() // 2
        try:
            size = BYTE_SIZE.validate_python(memory if isinstance(memory, str) else int(memory))
        except (ValidationError, TypeError, ValueError, OverflowError):
            size = ByteSize(0)
        if not size or memory is True:
            raise SoftcountError(f"memory must be bytes, or a size such as '2GB', not {memory!r}.")
        return int(size)

    @property
    def budget(self) -> Budget:
        """The budget beyond which a table is streamed."""
        return Budget(min(self.limit, USUAL_MEMORY) if self.memory is None else self.limit)


WHOLE_MACHINE = Resources()
ONE_THREAD = Resources(n_jobs=1)
