"""The built-in kinds of column as classes. In `columns=`, `Count()` means the same as "count".

Examples
--------
>>> from softcount import Mixture, kinds
>>> Mixture(1, columns={"visits": kinds.Count()}).fit({"visits": [0, 3, 1, 4]}).columns_
{'visits': 'count'}
"""

from softcount.families.registry import *  # noqa: F403
