"""What hypotheses have learned, in a document. Their likelihoods and prior are its settings."""

import numpy as np

from softcount.arrays import Floats
from softcount.formats.document.schema import Document, HypothesesSchema, require
from softcount.formats.document.values import with_nulls
from softcount.models.hypotheses import HypothesisModel


def totals_out(totals: Floats) -> Document:
    """Write each hypothesis's running log-likelihood after each observation."""
    return {"log_likelihoods": with_nulls(totals)}


def totals_in(document: Document, model: HypothesisModel) -> Floats:
    rows, size = HypothesesSchema.model_validate(document).log_likelihoods, len(model.names)
    is_shaped = all(len(row) == size for row in rows)
    require(is_shaped, "`log_likelihoods` needs a number for each hypothesis in every row.")
    totals = np.array(rows, np.float64).reshape(len(rows), size)
    totals[np.isnan(totals)] = -np.inf
    require(not model.rules_out_all(totals).any(), "Every hypothesis is ruled out.")
    return totals
