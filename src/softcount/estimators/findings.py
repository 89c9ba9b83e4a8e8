"""SHIM."""

from softcount.tables.findings import QueryRow as QueryRow
from softcount.tables.findings import column_for as column_for
from softcount.tables.findings import findings_in as findings_in
from softcount.tables.findings import name_for as name_for
from softcount.tables.findings import question as question
from softcount.tables.findings import together as together
