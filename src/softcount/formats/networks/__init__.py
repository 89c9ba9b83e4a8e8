"""Bayesian networks are exchanged with other programs in these formats."""

from softcount.formats.networks.files import is_network_file, read, read_model, write, write_model
from softcount.formats.networks.nodes import Node

__all__ = ["Node", "is_network_file", "read", "read_model", "write", "write_model"]
