# SHIM
from softcount.learning.settings import FitSettings as FitSettings
