"""The versioned document of a fit, which a model file and a pickle both hold.

A document names kinds and never code, and reading one checks all of it.
"""

from collections.abc import Mapping
from typing import Any

from softcount.errors import SoftcountError, listing
from softcount.families.kinds import KindLike, is_registered
from softcount.formats.document.common import column_out, columns_in, header
from softcount.formats.document.schema import VERSION, Document, require
from softcount.formats.document.sections import SECTIONS
from softcount.models.fit import Fit

__all__ = ["VERSION", "Document", "fit_document", "from_document", "to_document"]


def to_document(model: str, settings: Mapping[str, Any], fit: Fit, **more: Any) -> Document:
    """Make the document for a file, of the class `model` with these arguments and `more` keys."""
    unregistered = [column.name for column in fit.columns if not is_registered(column.kind)]
    if unregistered:
        raise SoftcountError(
            f"A model file holds no code, so it cannot hold the family of {listing(unregistered)} "
            "until softcount.families.register has given that a name. Use pickle for a model whose "
            "family stays unregistered."
        )
    return fit_document(model, fit) | header(model, settings) | more


def fit_document(model: str, fit: Fit) -> Document:
    """Make the document of a fit alone, whether or not its kinds are registered."""
    return {
        **header(model, {}),
        "columns": [column_out(column) for column in fit.columns],
        "named": fit.named,
        "library": fit.library,
        **SECTIONS[model].write(fit),
    }


def from_document(document: Document, kinds: Mapping[str, KindLike] | None = None) -> Fit:
    """Check a document and make its fit. `kinds` has, by column, any not to be looked up."""
    model = document.get("model")
    require(model in SECTIONS, f"Its model, {model!r}, is unknown to this softcount.")
    section = SECTIONS[str(model)]
    checked = section.schema.model_validate(document)
    return section.read(checked, columns_in(checked.columns, kinds or {}))
