# SHIM
from softcount.models.row_source import RowSource as RowSource
