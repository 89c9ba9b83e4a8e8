"""The kind of a column in which a blank means no."""

from softcount.families.categorical.category import Category
from softcount.families.kinds import register


@register
class Checkbox(Category):
    """A box that is ticked or left blank. A blank is no gap, but the level "unticked".

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"tea": Checkbox()}, estimate="ml")
    >>> model.fit({"tea": ["Tea", None, None, None]}).query("tea").probabilities
    {'Tea': 0.25, 'unticked': 0.75}
    """

    name = "checkbox"
    blank_level = "unticked"
