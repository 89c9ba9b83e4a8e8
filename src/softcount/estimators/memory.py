"""SHIM."""

from typing import Any

from softcount.tables.resources import Resources


def limit(memory: Any) -> int:
    return Resources(memory=memory).limit
