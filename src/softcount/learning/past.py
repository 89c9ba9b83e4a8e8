# SHIM
from softcount.learning.passes import Past as Past
