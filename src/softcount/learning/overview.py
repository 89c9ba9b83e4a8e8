# SHIM
from softcount.learning.checkpoints import fingerprint as fingerprint
from softcount.tables.subsampling import joined as joined
from softcount.tables.subsampling import scale_sample as scale_sample
