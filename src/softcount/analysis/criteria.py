"""What a fit says for itself: information criteria, and how sharply its states divide the rows."""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from softcount.analysis.dataset import Dataset
from softcount.analysis.identification import n_identified
from softcount.families.base import weighted_logs
from softcount.models.fit import StateFit
from softcount.models.hmm.inference import smooth
from softcount.models.hmm.pieces import Sequences
from softcount.models.inference import infer
from softcount.tables.encoding import Rows
from softcount.threads import Threads, spans


def criteria_of(model: Any, data: Dataset) -> dict[str, Any]:
    """Those that the model has, on the rows that it was fitted to."""
    fitted, found = getattr(model, "_state", None), dict[str, Any]()
    record = getattr(fitted, "record", None)
    for name in "log_likelihood", "n_parameters":
        if hasattr(model, f"{name}_"):
            found[name] = getattr(model, f"{name}_")
    if record and hasattr(model, "bic") and len(found) == 2:
        deviance, size, weight = -2 * found["log_likelihood"], found["n_parameters"], record.weight
        found |= {"aic": deviance + 2 * size, "bic": deviance + size * math.log(weight)}
    else:
        given = [data.X] if data.y is None else [data.X, data.y]
        for name in (name for name in ("aic", "bic") if hasattr(model, name)):
            found[name] = float(getattr(model, name)(*given, **data.weighting))
    if record and isinstance(fitted, StateFit) and data.task == "likelihood":
        with model._threads() as threads:
            entropy = _entropy(fitted, model._encoded(data.X, **data.arguments), threads)
        most = weight * math.log(len(fitted.states))
        found |= {
            "adjusted_bic": deviance + size * math.log((weight + 2) / 24),
            "caic": found["bic"] + size,
            "icl": found["bic"] + 2 * entropy,
            "entropy": 1 - entropy / most if most else None,
            "smallest_class": float(fitted.shares.min()),
            "starts_at_best": record.starts_at_best,
        }
    if hasattr(model, "log_evidence_"):
        found["log_evidence"] = float(model.log_evidence_)
    return found


def troubles_of(model: Any, data: Dataset) -> list[str]:
    fitted = getattr(model, "_state", None)
    record, has_labels = getattr(fitted, "record", None), data.labels is not None
    found = {
        "not converged": not getattr(model, "converged_", True),
        "collapsed": record and record.collapsed,
        "empty state": record and record.emptied,
        "not identified": record
        and data.task == "likelihood"
        and n_identified(fitted, has_labels) < model.n_parameters_,
    }
    return [name for name, holds in found.items() if holds]


def _entropy(fitted: Any, encoded: Rows | Sequences, threads: Threads) -> float:
    """Of the states given the rows. In an HMM, of the whole paths: log L - E[log p(rows, path)]."""
    model = fitted.model
    if isinstance(encoded, Rows):
        found = infer(model, encoded, threads)
        return sum(float(entr(own).sum(axis=0) @ encoded.weights[span]) for span, own, _ in found)
    rows, posterior = encoded.rows, smooth(model, encoded, threads)
    expected = model.chain.expected_log_probability(fitted.statistics.parts[0]).sum()
    for span in spans(len(rows), model.block_size(rows)):
        logs = model.log_probability(model.prepare(rows[span].values), span.stop - span.start)
        expected += weighted_logs(posterior[span].T * rows.weights[span], logs).sum()
    return float(np.maximum(fitted.record.log_likelihood - expected, 0))
