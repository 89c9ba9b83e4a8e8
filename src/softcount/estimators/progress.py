# SHIM
from softcount.learning.progress import progress_bar as progress_bar
