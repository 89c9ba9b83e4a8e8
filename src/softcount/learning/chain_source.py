# SHIM
from softcount.models.hmm.source import ChainSource as ChainSource
