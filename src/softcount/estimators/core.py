# SHIM
from softcount.estimators.base import Estimator as Core
from softcount.estimators.base import Unrecorded as Unrecorded

__all__ = ["Core", "Unrecorded"]
