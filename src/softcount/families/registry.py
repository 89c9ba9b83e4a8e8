"""The built-in kinds of column. Each registers itself, so a new one needs only its line here."""

from softcount.families.auto.kind import Auto as Auto
from softcount.families.beta import Proportion as Proportion
from softcount.families.categorical.binned import Binned as Binned
from softcount.families.categorical.category import Category as Category
from softcount.families.categorical.ordinal import Ordinal as Ordinal
from softcount.families.checkbox import Checkbox as Checkbox
from softcount.families.gamma import Gamma as Gamma
from softcount.families.gaussian.real import Real as Real
from softcount.families.gaussian.student_kind import Student as Student
from softcount.families.kernel.family import Kernel as Kernel
from softcount.families.negative_binomial import NegativeBinomial as NegativeBinomial
from softcount.families.poisson import Count as Count
from softcount.families.text import Text as Text
from softcount.families.transforms.lognormal import Lognormal as Lognormal
from softcount.families.transforms.quantile import Quantile as Quantile
from softcount.families.von_mises import Angle as Angle
from softcount.families.zero_inflation import ZeroCount as ZeroCount
from softcount.families.zero_inflation import ZeroGamma as ZeroGamma
from softcount.families.zero_inflation import ZeroLognormal as ZeroLognormal
from softcount.families.zero_inflation import ZeroNegativeBinomial as ZeroNegativeBinomial
