"""`gradient_descent`, for any loss that sums over rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from softcount import checks
from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted, notice
from softcount.learning.regression.any_loss import MeanLoss, Optimizer, checked_learning_rate
from softcount.types import RandomState


@dataclass(frozen=True)
class Descent:
    """Where `gradient_descent` ended, and how it got there.

    Attributes
    ----------
    parameters_ : ndarray
        The last parameters, in the shape of the start.
    history_ : ndarray of shape (n_iter_ + 1,)
        The mean loss at the start and after each epoch.
    converged_ : bool
        Whether the loss settled within `tol`.
    n_iter_ : int
        The number of epochs.

    Examples
    --------
    >>> from softcount import gradient_descent
    >>> descent = gradient_descent(lambda w: w**2, 3.0, learning_rate=0.25, max_iter=2, tol=0)
    >>> descent.history_.round(4).tolist(), descent.n_iter_
    ([9.0, 2.25, 0.5625], 2)
    """

    parameters_: Floats
    history_: Floats
    converged_: bool

    @property
    def n_iter_(self) -> int:
        """The number of epochs."""
        return len(self.history_) - 1


def gradient_descent(
    loss: Callable[..., ArrayLike],
    start: ArrayLike,
    *data: ArrayLike,
    gradient: Callable[..., ArrayLike] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    random_state: RandomState = 0,
) -> Descent:
    """Minimise the mean of a loss over rows.

    Parameters
    ----------
    loss : callable
        `loss(parameters, *rows)` gets some rows of each array in `data`, and gives their losses
        or the sum of those.
    start : array-like
        The first parameters, of any shape.
    *data : array-like
        Arrays with the same number of rows. With none, the loss is minimised as it is.
    gradient : callable, optional
        Like `loss`, for the gradient of each row or of their sum. Without it central differences
        serve, which suit parameters that are not far below 1 in scale.
    batch_size : int, optional
        The rows in a step. By default a step uses them all.
    learning_rate : float, optional
        A constant step length. By default the step adapts, and the loss never rises.
    max_iter : int, default 1000
        The most epochs.
    tol : float, optional
        Descent ends when three epochs change the loss by under this fraction of its size: by
        default 1e-14, or 1e-7 for batches. 0 takes all `max_iter` epochs.
    random_state : int, Generator or None, default 0
        The seed of the rows' order in batches.

    Returns
    -------
    Descent
        It has `parameters_`, `history_`, `n_iter_` and `converged_`.

    Raises
    ------
    SoftcountError
        If the loss is not finite at the start, or descent diverges.

    Examples
    --------
    >>> from softcount import gradient_descent
    >>> x, y = [0, 1, 2, 3], [1, 3, 5, 7]
    >>> descent = gradient_descent(lambda w, x, y: (w[0] + w[1] * x - y) ** 2, [0, 0], x, y)
    >>> descent.parameters_.round(3).tolist(), descent.converged_
    ([1.0, 2.0], True)
    """
    if not callable(loss) or not (gradient is None or callable(gradient)):
        raise SoftcountError("loss and gradient must be functions of the parameters and the rows.")
    try:
        point = np.array(start, np.float64)
    except (TypeError, ValueError) as error:
        raise SoftcountError("start must be an array of numbers.") from error
    arrays = tuple(map(np.asarray, data))
    lengths = {len(array) if array.ndim else 0 for array in arrays}
    if len(lengths) > 1 or 0 in lengths:
        raise SoftcountError("The data must be arrays with the same number of rows, one or more.")
    mean_loss = MeanLoss(loss, gradient, arrays)
    size = mean_loss.n_rows if batch_size is None else checks.whole("batch_size", batch_size, 1)
    learning_rate = checked_learning_rate(learning_rate)
    if tol is None:
        tol = 1e-7 if size < mean_loss.n_rows else 1e-14
    max_iter, tol = checks.whole("max_iter", max_iter, 0), checks.number("tol", tol, 0)
    optimizer = Optimizer(mean_loss, size, checks.generator(random_state))
    point, history, converged = optimizer.minimize(point, learning_rate, max_iter, tol)
    if tol and max_iter and not converged:
        epochs = counted(max_iter, "epoch")
        notice(f"Gradient descent did not converge in {epochs}. Raise max_iter or tol.")
    return Descent(point, np.array(history), converged)
