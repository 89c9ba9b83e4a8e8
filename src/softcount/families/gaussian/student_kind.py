"""The kind of column that has heavy tails."""

from softcount.families.gaussian.block import BlockKind
from softcount.families.gaussian.heavy_tails import IndependentStudent, JointStudent
from softcount.families.kinds import register
from softcount.tables.kinds import Support


@register
class Student(BlockKind):
    """Measurements with heavy tails or outliers, which follow Student's t within a state.

    Under a covariance with correlations, these and the real columns are one multivariate t, with
    `degrees_of_freedom` for each state. Under a diagonal one, each is a t of its own. The `mean`
    is the centre, and the `variance` or `covariance` is the scale, which times ν / (ν - 2) gives
    the variance proper.

    Examples
    --------
    >>> from softcount import Mixture
    >>> readings = {"x": [9.6, 9.9, 10.0, 10.0, 10.1, 10.4, 55.0]}
    >>> Mixture(1, columns={"x": Student()}).fit(readings).means_.round(1)
    array([[10.]])
    """

    name = "student"
    support = Support.REAL
    families = (IndependentStudent, JointStudent)
    has_heavy_tails = True
