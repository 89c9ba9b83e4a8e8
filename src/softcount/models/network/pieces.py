# SHIM
from softcount.models.network.patterns import RowGrouper, threads_within


class Divider(RowGrouper):
    pieces = RowGrouper.groups


within = threads_within
