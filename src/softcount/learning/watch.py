# SHIM
from softcount.learning.checkpoints import Watch as Watch
