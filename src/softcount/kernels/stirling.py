"""The remainders of Stirling's series. Each takes 1 / z, as a number or a vector."""

from typing import Any

from softcount.kernels.lanes import kernel

LARGE = 32  # from this z on, four terms are exact


@kernel
def stirling_error(inverse: Any) -> Any:
    """log Γ(z) - (z - ½) log z + z - ½ log 2π."""
    u = inverse * inverse
    return inverse * (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u * (1 / 1680))))


@kernel
def digamma_error(inverse: Any) -> Any:
    """log z - 1 / 2z - ψ(z)."""
    u = inverse * inverse
    return u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u * (1 / 240))))
