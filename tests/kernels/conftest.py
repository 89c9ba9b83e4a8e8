import numpy as np
import pytest

from softcount.kernels.lanes import STRIP, WIDTH
from softcount.kernels.tiles import TILE


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=[1, WIDTH + 1, STRIP, TILE, 2 * TILE + STRIP + 3])
def n_rows(request):
    """Numbers of rows that end within a vector, with a strip or a tile, and beyond them."""
    return request.param


@pytest.fixture(params=[1, WIDTH, WIDTH + 3])
def n_states(request):
    """Numbers of states that fill part of a vector, one vector, and more than one."""
    return request.param
