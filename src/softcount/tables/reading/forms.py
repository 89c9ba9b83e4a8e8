"""The forms that a cell's text can have, and a tally of those in a column."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl

BLANKS = " \t\r\n\0\x0b\x0c\xa0\u2009\u200b\u202f\u3000\ufeff"
GUARD = r"^'([=@+-])"  # the apostrophe that keeps a spreadsheet from running a cell
MOST_SPELLINGS = 10_000  # in a column with more labels than this, none are joined

SIGN, POWER, GAP = "[-+−]?", "[eE][-+]?[0-9]+", " '’\xa0\u2009\u202f"
LEAD = SIGN + "[1-9][0-9]{0,2}"
COMMAS = rf"{LEAD}((,[0-9]{{3}}){{1,5}}|(,[0-9]{{2}}){{1,6}},[0-9]{{3}})"  # also as in India
POINTS = rf"{LEAD}(\.[0-9]{{3}}){{1,5}}"
SPACED = rf"{LEAD}([{GAP}][0-9]{{3}}){{1,5}}"
DAY, MONTH, LATE = "(0?[1-9]|[12][0-9]|3[01])", "(0?[1-9]|1[0-2])", "(1[3-9]|2[0-9]|3[01])"
YEAR = r"([0-9]{4})([ T][0-9]{1,2}:[0-9]{2}(?::[0-9.]+)?)?"

# A cell has the first form that fits it, and otherwise is a "word".
FORMS = {
    "whole": SIGN + "(0|[1-9][0-9]{0,17})",
    "1.234": rf"{LEAD}\.[0-9]{{3}}",
    "1.5": rf"{SIGN}([0-9]+\.[0-9]*|\.[0-9]+)({POWER})?",
    "1,234": rf"{LEAD},[0-9]{{3}}",
    "1,5": rf"{SIGN}[0-9]*,[0-9]+({POWER})?",
    "code": SIGN + "[0-9]+",  # as a number, 010 would lose its zero and a long one its last digits
    "1e5": rf"{SIGN}([0-9]+{POWER}|(?i:inf|infinity))",
    "1 234": SPACED,
    "1,234,567": COMMAS,
    "1.234.567": POINTS,
    "1,234.5": rf"({COMMAS}|{SPACED})\.[0-9]*",
    "1.234,5": rf"({POINTS}|{SPACED}),[0-9]*",
    "truth": "(?i:true|false)",
    "date": f"{MONTH}[-/.]{MONTH}[-/.]{YEAR}",
    "day-first": f"{LATE}[-/.]{MONTH}[-/.]{YEAR}",
    "month-first": f"{MONTH}[-/.]{LATE}[-/.]{YEAR}",
}


def tidy(cells: pl.Series) -> pl.Series:
    """Strip blanks around and a guard in front, and put accents in one Unicode form."""
    return cells.str.strip_chars(BLANKS).str.replace(GUARD, "${1}").str.normalize("NFC")


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", re.sub(GUARD, r"\1", name.strip(BLANKS)))


def numeric_markers(markers: Sequence[str]) -> dict[str, float]:
    """Give the number that each marker also stands for, as -99 does for -99.0."""
    pattern = r"[-+]?(0|[1-9]\d*)?(\.\d+)?(?<=\d)"
    return {text: float(text) for text in markers if re.fullmatch(pattern, text, re.ASCII)}


@dataclass(frozen=True)
class Tally:
    """What a column's cells show. Tallies add, to the same sum however the rows are split."""

    forms: Mapping[str, str] = field(default_factory=dict)  # each with an example
    markers: frozenset[str] = frozenset()
    words: Counter[str] | None = field(default_factory=Counter)  # None if there are too many
    is_tidy: bool = True

    def __add__(self, other: Self) -> Self:
        words = None if self.words is None or other.words is None else self.words + other.words
        return type(self)(
            {**other.forms, **self.forms},
            self.markers | other.markers,
            words if words is not None and len(words) <= MOST_SPELLINGS else None,
            self.is_tidy and other.is_tidy,
        )


def tally(cells: pl.Series, markers: Sequence[str]) -> Tally:
    """Tally a column of text."""
    cells = cells.alias("text").drop_nulls()
    # Labels repeat, so each is looked at once, with its count.
    if len(cells) > 1000 and cells[:1000].n_unique() < 500:
        rest = cells.value_counts().sort("text")
    else:
        rest = cells.to_frame().with_columns(count=1)
    texts = tidy(rest["text"])
    is_tidy = texts.equals(rest["text"])
    is_gap = texts.is_in(["", *markers])
    found = {*texts.filter(is_gap).unique(), *marked_numbers(texts, markers)}
    rest = rest.with_columns(texts).filter(~is_gap)
    forms: dict[str, str] = {}
    if not rest["text"].str.contains("[0-9]|^(?i:true|false|.?inf|.?infinity)$").any():
        return _with_words(rest, forms, found, is_tidy)
    for form, pattern in FORMS.items():
        fits = rest["text"].str.contains(f"^(?:{pattern})$")
        if fits.any():
            forms[form] = rest["text"].filter(fits)[0]
            rest = rest.filter(~fits)
        if rest.is_empty():
            break
    return _with_words(rest, forms, found, is_tidy)


def plain_tally(cells: Sequence[str], markers: Sequence[str]) -> Tally | None:
    """Tally a few cells, if they are whole or prove a decimal point, with one marker at most."""
    found = frozenset(cells).intersection(markers)
    rest = set(cells) - found - {""}
    others = set(itertools.filterfalse(re.compile(FORMS["whole"]).fullmatch, rest))
    proofs = set(itertools.filterfalse(re.compile(FORMS["1.234"]).fullmatch, others))
    if not rest or len(found) > 1 or (others and not proofs):
        return None
    if not others:
        return Tally({"whole": min(rest)}, found)
    is_real = all(map(re.compile(f"{FORMS['1.5']}|{FORMS['1e5']}").fullmatch, proofs))
    proof = next((text for text in proofs if "." in text), None)
    return Tally({"1.5": proof}, found) if is_real and proof else None


def _with_words(rest: pl.DataFrame, forms: dict[str, str], found: set[str], is_tidy: bool) -> Tally:
    words: Counter[str] | None = Counter()
    if len(rest):
        forms["word"] = rest["text"][0]
        counts = rest.group_by("text").sum()
        words = Counter(dict(counts.rows())) if len(counts) <= MOST_SPELLINGS else None
    return Tally(forms, frozenset(found - {""}), words, is_tidy)


def marked_numbers(cells: pl.Series, markers: Sequence[str]) -> frozenset[str]:
    """Find the markers that are numbers and occur, however they are written."""
    wanted = numeric_markers(markers)
    if not wanted:
        return frozenset()
    numbers = cells.cast(pl.Float64, strict=False)
    return frozenset(text for text, number in wanted.items() if (numbers == number).any())
