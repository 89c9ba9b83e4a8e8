"""Inputs and plain algorithms that the tests of several kernels share."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from softcount.arrays import log, read_only
from softcount.kernels.lanes import WIDTH


def with_gaps(values, random, fraction=0.2):
    return read_only(np.where(random.random(values.shape) < fraction, np.nan, values))


def covariance_matrices(random, n_states, n_columns):
    roots = random.normal(size=(n_states, n_columns, n_columns + 3))
    return roots @ roots.mT


class Chain(NamedTuple):
    """Runs of rows, longest first, each with its prediction, successor and weight."""

    logs: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    transitions: np.ndarray
    entering: np.ndarray
    following: np.ndarray
    weights: np.ndarray

    @property
    def runs(self):
        return [slice(*ends) for ends in zip(self.starts, self.starts + self.lengths, strict=True)]

    @property
    def log_into(self):
        return log(self.transitions.T.copy())


def random_chain(random, n_states, is_sparse):
    """The runs fill more than one vector, and every other one goes on after its last row."""
    lengths = np.array([35, 32, 17, 16, *range(WIDTH, 0, -1), 1])
    starts = lengths.sum() - lengths.cumsum()
    transitions = random.dirichlet(np.ones(n_states), n_states)
    if is_sparse:
        transitions = np.triu(transitions) / np.triu(transitions).sum(axis=1, keepdims=True)
    entering, following = random.dirichlet(np.ones(n_states), (2, len(lengths))).mT.copy()
    following[:, ::2] = 0
    logs = random.normal(-1000, 1, (n_states, lengths.sum()))
    weights = random.uniform(0.5, 2, (1, len(lengths)))
    return Chain(logs, starts, lengths, transitions, entering, following, weights)


def forward(chain, reduce=np.logaddexp.reduce):
    """Give the log filtered probabilities and each row's score."""
    filtered, scores = np.empty_like(chain.logs), np.empty(chain.logs.shape[1])
    for run, predicted in zip(chain.runs, log(chain.entering.T), strict=True):
        for row in range(run.start, run.stop):
            scores[row] = reduce(predicted + chain.logs[:, row])
            filtered[:, row] = predicted + chain.logs[:, row] - scores[row]
            predicted = reduce(filtered[:, row] + chain.log_into, axis=1)
    return filtered, scores


def backward(chain, log_filtered):
    """Give the weighted smoothed probabilities and the expected transition counts."""
    smoothed, counts = np.empty_like(log_filtered), np.zeros_like(chain.transitions)
    for run, later, weight in zip(chain.runs, chain.following.T, chain.weights[0], strict=True):
        for row in reversed(range(run.start, run.stop)):
            pairs = softmax(log_filtered[:, row] + chain.log_into, axis=1).T * later
            counts += weight * pairs
            later = pairs.sum(axis=1) if later.any() else np.exp(log_filtered[:, row])
            smoothed[:, row] = weight * later
    return smoothed, counts
