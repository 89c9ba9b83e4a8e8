"""The priors that `BayesNet` takes."""

from dataclasses import dataclass
from typing import Any

from softcount.errors import SoftcountError
from softcount.learning import settings
from softcount.learning.network.priors import NetworkPrior
from softcount.models.network.labelled import NetworkFit
from softcount.models.state_priors import is_typed, require_estimate


@dataclass(frozen=True)
class BDeu:
    """`sample_size` pseudo-rows, spread evenly over the cells of each table."""

    sample_size: float = 1.0


@dataclass(frozen=True)
class Expert:
    """`sample_size` pseudo-rows, distributed as the `network` says."""

    network: Any
    sample_size: float = 1.0


def checked(prior: Any, estimate: Any, smoothing: Any) -> NetworkPrior:
    if prior is None:
        return NetworkPrior()
    if is_typed(prior):
        require_estimate(estimate)
        return NetworkPrior(typed=prior)
    expert = getattr(prior.network, "_state", None) if isinstance(prior, Expert) else None
    if not (isinstance(prior, BDeu) or isinstance(expert, NetworkFit)):
        raise SoftcountError(
            "prior must be BDeu(sample_size), or Expert(network, sample_size) with a network that "
            "is fitted, loaded or made by from_parameters; or a dict from node to a Dirichlet, "
            "Beta, Gamma or NormalInverseGamma."
        )
    if estimate == "ml" or smoothing is not None:
        raise SoftcountError(
            "A prior needs estimate='map' or 'bayes', and takes the place of smoothing."
        )
    if not settings.number("sample_size", prior.sample_size, 0):
        raise SoftcountError("A prior's sample_size must be above 0. For none, use estimate='ml'.")
    return NetworkPrior(float(prior.sample_size), expert.model if expert else None)
