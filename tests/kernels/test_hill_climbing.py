import itertools

import numpy as np
import pytest

from softcount.kernels.hill_climbing import best_move

NO_TABU = np.empty((0, 2), np.intp)


@pytest.mark.parametrize("n_nodes", [2, 5, 9])
def test_moves_come_in_order_of_gain_and_close_no_cycle(random, n_nodes):
    order = random.permutation(n_nodes)
    arcs = np.tril(random.random((n_nodes, n_nodes)) < 0.4, -1)[np.ix_(order, order)]
    gains = random.normal(size=(n_nodes, n_nodes))
    np.fill_diagonal(gains, -np.inf)

    legal = {}
    for child, parent in itertools.permutations(range(n_nodes), 2):
        after = arcs.copy()
        after[child, parent], after[parent, child] = not arcs[child, parent], False
        if not np.linalg.matrix_power(after, n_nodes).any():
            legal[child, parent] = gains[after != arcs].sum()

    tabu = NO_TABU
    for move in sorted(legal, key=legal.get, reverse=True):
        assert best_move(gains, arcs, tabu, legal[move], 0.0) == (-1, -1)
        assert best_move(gains, arcs, tabu, -np.inf, 0.0) == move
        tabu = np.vstack([tabu, move])
    assert best_move(gains, arcs, tabu, -np.inf, 0.0) == (-1, -1)


def test_near_ties_go_to_the_last_child_and_its_first_parent(random):
    gains = 1 + 1e-10 * random.random((4, 4))
    np.fill_diagonal(gains, -np.inf)
    assert best_move(gains, np.zeros((4, 4), bool), NO_TABU, 0.0, 1e-9) == (3, 0)
