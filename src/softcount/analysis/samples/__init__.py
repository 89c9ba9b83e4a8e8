"""Encoded rows, ready to be fitted again and again under new weights.

Each structure of model has its own units to resample, and its own way to match hidden states.
"""

from functools import singledispatch
from typing import Any

from softcount.analysis.samples.base import Sample
from softcount.analysis.samples.network import NetworkSample
from softcount.analysis.samples.states import RowSample, SequenceSample
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.mixture.model import MixtureModel
from softcount.models.network.model import NetworkModel
from softcount.tables.encoding import Rows
from softcount.tables.resources import Resources
from softcount.tables.sequences import Sequences


@singledispatch
def sample_of(model: object, data: Rows | Sequences, resources: Resources) -> Sample[Any]:
    """Prepare encoded rows for refits of this model."""
    raise TypeError(f"A {type(model).__name__} cannot be refitted under other weights.")


@sample_of.register
def _of_rows(model: MixtureModel, data: Rows, resources: Resources) -> RowSample:
    return RowSample(model, data)


@sample_of.register
def _of_sequences(
    model: HiddenMarkovModel, data: Sequences, resources: Resources
) -> SequenceSample:
    return SequenceSample(model, data)


@sample_of.register
def _of_network(model: NetworkModel, data: Rows, resources: Resources) -> NetworkSample:
    return NetworkSample(model, data, resources.limit)
