"""SciPy's distributions by name and arguments. A name is only looked up among SciPy's own."""

from collections.abc import Mapping
from typing import Any

from softcount.errors import SoftcountError

# Beside the univariate ones that freeze: each one's arguments, which its instances also have.
ARGUMENTS = {
    "multivariate_normal": ("mean", "cov", "allow_singular"),
    "multivariate_t": ("loc", "shape", "df"),
    "dirichlet": ("alpha",),
    "multinomial": ("n", "p"),
    "Normal": ("mu", "sigma"),
    "Uniform": ("a", "b"),
    "Binomial": ("n", "p"),
}


def described(distribution: Any) -> tuple[str, dict[str, Any]]:
    """Find the name and the arguments from which `frozen` makes this distribution."""
    from scipy import stats

    if isinstance(getattr(distribution, "dist", None), stats.rv_continuous | stats.rv_discrete):
        generator = distribution.dist
        is_standard = type(generator) is type(getattr(stats, generator.name, None))
        if is_standard:
            names = [*(generator.shapes or "").replace(",", " ").split(), "loc", "scale"]
            by_position = dict(zip(names, distribution.args, strict=False))
            return generator.name, by_position | distribution.kwds
    elif type(distribution).__module__.startswith("scipy."):
        for base in type(distribution).__mro__:
            name = base.__name__.removesuffix("_frozen")
            if name in ARGUMENTS:
                return name, {key: getattr(distribution, key) for key in ARGUMENTS[name]}
    raise SoftcountError(
        f"A model file holds no code, so it cannot hold a {type(distribution).__name__}. Use the "
        "frozen distributions that scipy.stats has by name, or use pickle."
    )


def frozen(name: str, arguments: Mapping[str, Any]) -> Any:
    """Make the distribution of scipy.stats that has this name."""
    from scipy import stats

    make = vars(stats).get(name)
    is_known = name in ARGUMENTS or isinstance(make, stats.rv_continuous | stats.rv_discrete)
    if make is None or not is_known:
        raise SoftcountError(f"The distribution {name!r} is unknown.")
    return make(**arguments)
