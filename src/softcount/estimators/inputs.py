"""SHIM."""

from softcount.tables.inputs import CELL as CELL
from softcount.tables.inputs import Inputs as Inputs
from softcount.tables.inputs import cell_gaps as cell_gaps
from softcount.tables.inputs import count_gaps, one_column
from softcount.tables.inputs import name_of as name_of

account, single = count_gaps, one_column
