"""How good the default answers are on real tables. Each part prints its own table."""

from collections.abc import Callable

import quality_groups
from measuring import Workloads

TABLES: dict[str, Callable[[], None]] = {
    "known-groups": quality_groups.known_groups,
    "twenty-tables": quality_groups.twenty_tables,
    "sampled-rows": quality_groups.sampled_rows,
}
WORKLOADS: Workloads = {}
