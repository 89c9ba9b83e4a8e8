"""What a user can say about a file, where softcount would otherwise decide."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from softcount.errors import SoftcountError, unknown

SPREADSHEET_ERRORS = (
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!",
    "#ERROR!", "#NV", "#WERT!", "#N/D", "#VALEUR!",
)  # fmt: skip
MARKERS = ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "null", "NULL", "?", *SPREADSHEET_ERRORS)
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
CHOICES = {
    "decimal": (".", ","),
    "dates": ("day-first", "month-first"),
    "spellings": ("join", "keep"),
}


@dataclass(frozen=True)
class Options:
    """The arguments of `read`, which describes them."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    footer: int | None = None
    missing: Any = ()
    not_missing: Any = ()
    markers: bool = True
    dates: str | None = None
    spellings: str | None = None
    keep_empty_rows: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(f"choice of {name}", getattr(self, name), choices)
        for name, count in ("header", self.header), ("footer", self.footer):
            if count is not None and (type(count) is not int or count < 0):
                raise SoftcountError(f"{name} must be a whole number, 0 or more, not {count!r}.")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise SoftcountError(f"The separator must be one character or 'tab', not {mark!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError) as error:
            usual = "utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "shift-jis", "gb18030"
            raise unknown("encoding", self.encoding, usual) from error

    @property
    def delimiter(self) -> str | None:
        given = self.separator
        return None if given is None else SEPARATOR_NAMES.get(str(given), str(given))

    @cached_property
    def given_markers(self) -> tuple[str, ...]:
        return _texts(self.missing)

    @cached_property
    def all_markers(self) -> tuple[str, ...]:
        spared = _texts(self.not_missing)
        usual = [marker for marker in MARKERS if self.markers and marker not in spared]
        return (*usual, *self.given_markers)


def _texts(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    many = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    texts = (str(marker).strip() for marker in many)
    return tuple(filter(None, texts))
