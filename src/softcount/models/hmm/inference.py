# SHIM
from typing import Any

from softcount.arrays import Integers
from softcount.models.hmm import forward_backward
from softcount.models.hmm.forward_backward import Forward as Forward
from softcount.models.hmm.forward_backward import forward as forward
from softcount.models.hmm.forward_backward import require_possible as require_possible
from softcount.models.hmm.forward_backward import smooth as smooth
from softcount.models.hmm.sampling import sample_prior_path as sample_prior_path
from softcount.models.hmm.viterbi import backtracked_paths

expected_moves = forward_backward.expected_transitions


def paths(model: Any, sequences: Any, threads: Any, random: Any = None, n: int = 1) -> Integers:
    return backtracked_paths(model, sequences, threads, random, n)
