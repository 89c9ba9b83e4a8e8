"""How good the default answers are on real tables. Each part prints its own table."""

from collections.abc import Callable

import quality_groups
import quality_rows
from measuring import Workloads

TABLES: dict[str, Callable[[], None]] = {
    "known-groups": quality_groups.known_groups,
    "twenty-tables": quality_groups.twenty_tables,
    "sampled-rows": quality_groups.sampled_rows,
    "outliers": quality_rows.outliers,
    "imputation": quality_rows.imputation,
    "coverage": quality_rows.coverage,
}
WORKLOADS: Workloads = {}
