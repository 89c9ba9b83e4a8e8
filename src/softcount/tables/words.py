"""Text as bags of words, in any script."""

import unicodedata
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from softcount.forks import is_stranded
from softcount.threads import spans

# Scripts written without spaces count each character, and each pair of neighbours.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
WORD = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}][[\p{{L}}\p{{M}}\p{{N}}_]--{UNSPACED}]*"
TOKEN = rf"{UNSPACED}|{WORD}|[\p{{Sc}}\p{{So}}]"  # currency signs and emoji are words too


def _tokens(texts: pl.Series) -> pl.DataFrame:
    """Make one row per token: the position of its text, and the token."""
    clean = texts.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    found = [clean.str.extract_all(TOKEN)]
    if clean.str.contains(UNSPACED).any():
        shifted = clean.str.replace_all(f"{UNSPACED}({UNSPACED}*)", "${1}")
        found += [version.str.extract_all(UNSPACED + "{2}") for version in (clean, shifted)]
    frames = [pl.DataFrame({"word": words}).with_row_index("text") for words in found]
    return pl.concat(frames).explode("word").drop_nulls()


def _tokens_without_threads(texts: pl.Series) -> tuple[list[int], list[str]]:
    """Find the same tokens by the same patterns, for a forked child in which Polars would hang."""
    import regex

    places, words = [], []
    for place, text in enumerate(texts.cast(pl.String).to_list()):
        clean = unicodedata.normalize("NFKC", text).lower()
        found = regex.findall(TOKEN, clean, regex.V1)
        found += regex.findall(UNSPACED + "{2}", clean, regex.V1, overlapped=True)
        places += [place] * len(found)
        words += found
    return places, words


def count_words(texts: pl.Series) -> tuple[Any, list[str]]:
    """Give a CSR matrix of texts by words, and the words."""
    places: dict[str, int] = {}
    pieces = []
    for span in spans(len(texts), 20_000):
        rows: Any
        if is_stranded():
            rows, found = _tokens_without_threads(texts[span])
            columns = np.array([places.setdefault(word, len(places)) for word in found], np.int32)
        else:
            rows, tokens = _tokens(texts[span]).get_columns()
            words = tokens.unique(maintain_order=True)
            known = np.array([places.setdefault(word, len(places)) for word in words], np.int32)
            columns = known[tokens.cast(pl.Enum(words)).to_physical().to_numpy()]
        cells = np.ones(len(columns)), (np.asarray(rows).astype(np.int32), columns)
        pieces.append(sparse.csr_array(cells, shape=(span.stop - span.start, len(places))))
    for piece in pieces:
        piece.resize(piece.shape[0], len(places))
    return sparse.vstack(pieces or [sparse.csr_array((0, 0))], format="csr"), list(places)


def words_per_text(texts: pl.Series) -> float:
    """Average the number of words, taking three characters of an unspaced script as one."""
    spaced = texts.str.count_matches(r"\S+").to_numpy()
    return float(np.maximum(spaced, texts.str.count_matches(UNSPACED).to_numpy() / 3).mean())
