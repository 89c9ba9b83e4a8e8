# SHIM
from softcount.learning.em import Point as Point
