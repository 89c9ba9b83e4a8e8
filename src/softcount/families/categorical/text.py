"""The kind of column that holds words."""

from collections.abc import Hashable

from softcount.families.base import Family
from softcount.families.categorical.words import Words
from softcount.families.kinds import Kind, register
from softcount.families.presence import Presence
from softcount.tables.columns import Column
from softcount.tables.kinds import Support


@register
class Text(Kind):
    """Free text as a bag of words, or a matrix of word counts.

    The parameters are `word`, each word's probability, and the mean `length` of a text. A matrix
    under `binarize` has each word's probability of `presence` instead.

    Examples
    --------
    >>> from softcount import NaiveBayes
    >>> notes = {"note": ["win money now", "lunch at noon"]}
    >>> model = NaiveBayes(columns={"note": Text()}).fit(notes, ["spam", "ham"])
    >>> model.predict({"note": ["money"]}).tolist()
    ['spam']
    """

    name = "text"
    support = Support.WORDS
    families = (Words, Presence)

    def group(self, column: Column, covariance: str) -> Hashable:
        """Keep each text apart, since each has a vocabulary of its own."""
        return column.name

    def family(self, columns: tuple[Column, ...], n_states: int, covariance: str) -> Family:
        """Make the family of counted words, or of words that are on or off."""
        return Presence(columns, n_states) if columns[0].switch else Words(columns, n_states)
