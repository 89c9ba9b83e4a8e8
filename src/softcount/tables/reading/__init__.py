"""Tables from files as people save them."""

import os
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from softcount.tables.reading.file import File
from softcount.tables.reading.options import Options

__all__ = ["File", "Options", "read"]

PLAN = "_softcount_plan"  # the attribute by which a frame from `read` tells a model how it was read

Codes = str | float | Iterable[str | float]
Markers = Codes | Mapping[str, Codes]


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: int | Sequence[int] | None = None,
    skip: Iterable[int] | None = None,
    footer: int | None = None,
    missing: Markers = (),
    not_missing: Markers = (),
    markers: bool = True,
    dates: str | None = None,
    spellings: str | None = None,
    keep_empty_rows: bool = False,
) -> pl.DataFrame:
    """Read the table in a file: text, Excel, JSON, Parquet, Feather, SPSS, Stata, SAS or ARFF.

    What is left as None is found from the file, with a notice or an error where there is doubt.

    Parameters
    ----------
    path : str or path-like
        A file, a glob of files with the same columns, a folder of Parquet files, or "-" for
        standard input.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1; or one file of a zip archive.
    encoding, separator, decimal : str, optional
        Such as "cp1252", ";" and ",".
    header : int or list of int, optional
        The row or rows of names, counting from 1, or 0 if there is none.
    skip : list of int, optional
        Rows that are not data, counting from 1 at the top of the file.
    footer : int, optional
        How many rows at the end are not data.
    missing : value, list or dict, optional
        More markers of a gap, such as -99; or by column, such as {"age": [998, 999]}.
    not_missing : value, list or dict, optional
        Usual markers that are values here, such as "NA".
    markers : bool, default True
        False switches off all the usual markers.
    dates : {"day-first", "month-first"}, optional
        How to read 01/02/2024.
    spellings : {"join", "keep"}, optional
        What to do with labels such as Male and male.
    keep_empty_rows : bool, default False
        Whether to keep the rows in which every cell is empty.

    Returns
    -------
    polars.DataFrame
        A model that is fitted to this very frame keeps its columns' labels, and reads later files
        in the same way.

    Raises
    ------
    SoftcountError
        If the file cannot be read, or could be read in two ways. The message names the option.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from softcount import read
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sizes.csv")
    ...     _ = path.write_text("name;size\\nAda;1,5\\nBo;-99\\n")
    ...     read(path, missing=-99).rows()
    [('Ada', 1.5), ('Bo', None)]
    """
    options = Options(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        skip=skip,
        footer=footer,
        missing=missing,
        not_missing=not_missing,
        markers=markers,
        dates=dates,
        spellings=spellings,
        keep_empty_rows=keep_empty_rows,
    )
    file = path if isinstance(path, File) and options == Options() else File(path, options)
    frame = file.values.clone()
    setattr(frame, PLAN, file.plan())
    return frame
