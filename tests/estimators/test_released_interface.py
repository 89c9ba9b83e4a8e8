"""The estimators offer what release 16c0d1d did, and stay shallow.

released_interface.json holds `interface_of` each class, as that release gave it. A member or an
argument that is added on purpose goes into the file with the change that adds it.
"""

import inspect
import json
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import softcount

ESTIMATORS = [
    "Mixture",
    "NaiveBayes",
    "HMM",
    "BayesNet",
    "LinearGaussian",
    "KernelDensity",
    "NeighborDensity",
]


def signature_without_types(function):
    signature = inspect.signature(function)
    arguments = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    return str(signature.replace(parameters=arguments, return_annotation=signature.empty))


def interface_of(estimator_class):
    """Each public member's signature, or "property", without what scikit-learn provides."""
    names = set(dir(estimator_class)) - set(dir(BaseEstimator))
    public = [name for name in sorted(names) if not name.startswith(("_", "set_"))]
    members = {name: getattr(estimator_class, name) for name in ["__init__", *public]}
    return {
        name: "property" if isinstance(member, property) else signature_without_types(member)
        for name, member in members.items()
    }


@pytest.mark.parametrize("name", ESTIMATORS)
def test_members_and_signatures_are_those_of_the_release(name):
    released = json.loads(Path(__file__).with_name("released_interface.json").read_text())
    assert interface_of(getattr(softcount, name)) == released[name]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_has_at_most_two_bases_of_ours(name):
    bases = getattr(softcount, name).__mro__[1:]
    ours = [base.__name__ for base in bases if base.__module__.startswith("softcount.")]
    assert len(ours) <= 2
    assert ours[-1] == "Estimator"
