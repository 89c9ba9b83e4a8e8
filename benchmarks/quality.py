"""How good the default answers are on real tables. Each part prints its own table."""

from collections.abc import Callable

from measuring import Workloads

TABLES: dict[str, Callable[[], None]] = {}
WORKLOADS: Workloads = {}
