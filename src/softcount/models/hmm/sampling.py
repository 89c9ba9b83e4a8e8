"""Random paths of states: from the chain alone, or given the sequences' rows."""

import numpy as np

from softcount.arrays import Integers
from softcount.kernels.log_chain import sample_forward
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.viterbi import backtracked_paths
from softcount.tables.sequences import Sequences
from softcount.threads import Threads


def sample_prior_path(
    model: HiddenMarkovModel, lengths: Integers, random: np.random.Generator
) -> Integers:
    """Draw the states of new sequences, end to end."""
    cumulative = np.vstack([model.chain.transitions, model.chain.initial]).cumsum(axis=1)
    path, is_first = np.empty(lengths.sum(), np.intp), np.zeros(lengths.sum(), bool)
    is_first[lengths.cumsum() - lengths] = True
    sample_forward(cumulative, is_first, random.random(len(path)), path)
    return path


def sample_posterior_paths(
    model: HiddenMarkovModel,
    sequences: Sequences,
    threads: Threads,
    random: np.random.Generator,
    n_paths: int = 1,
) -> Integers:
    """Draw paths by forward filtering and backward sampling, as (paths, steps)."""
    return backtracked_paths(model, sequences, threads, random, n_paths)
