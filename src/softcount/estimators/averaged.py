# SHIM: import from estimators.em_estimator.
from softcount.estimators.em_estimator import EMEstimator as Averaged

__all__ = ["Averaged"]
