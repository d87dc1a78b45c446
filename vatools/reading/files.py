"""Opening a pupil file as a person saved it, as rows of text."""

import csv
import io
import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError

from vatools.design.columns import BLANKS
from vatools.errors import DataError, examples, unknown
from vatools.reading.cells import as_text, type_columns
from vatools.reading.table import find_table

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_table(
    path: str | PathLike[str],
    *,
    missing: str | Iterable[object] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, Excel, OpenDocument or Stata file with one row per pupil.

    Titles above the header, units under it, totals and notes below the table, empty rows
    and columns and stray spaces are left out; ``attrs["skipped"]`` lists the rows that
    held text. Words that differ only in case take their commonest spelling, as listed in
    ``attrs["respelt"]``. Codes keep their leading zeros. What could be read in two ways is
    an error, which names the option that settles it.

    Parameters
    ----------
    path
        The file. Its extension says whether it is a workbook, Stata or text.
    missing
        Entries that mean "missing", such as ``["absent", -99]``, beside blanks, ``NA``,
        ``N/A``, ``NaN``, ``NULL``, ``.``, ``-`` and spreadsheet errors.
    sheet
        The sheet to read, if several hold a table.
    decimal
        ``"."`` or ``","``, if nothing in the file shows what ``1,234`` means.
    dayfirst
        Whether ``01/02/2010`` is in February, if no other date in its column shows.
    encoding
        For text that is neither Unicode nor Western European Windows: ``"cp1250"``, say.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "pupils.csv"
    >>> _ = path.write_text("Year 6 results\n\nschool;score\n007; 41,5\n012;absent\n")
    >>> read_table(path, missing="absent")
      school  score
    0    007   41.5
    1    012    NaN
    """
    path = Path(path).expanduser()
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    codes = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    blanks = BLANKS | {as_text(code).strip().casefold() for code in codes}
    content, separator = io.BytesIO(path.read_bytes()), None
    try:
        if path.suffix.lower() == ".dta":
            return _stata(content, blanks)
        if path.suffix.lower() in WORKBOOKS:
            rows = _sheet(content, sheet)
        else:
            rows, separator = _text(content.getvalue(), encoding)
        return type_columns(
            find_table(rows), blanks, decimal, dayfirst, point=separator in (None, ",")
        )
    except (ValueError, CalamineError, struct.error) as error:
        raise DataError(f"Cannot read {path.name}. {error}") from error


def _stata(content: io.BytesIO, blanks: frozenset[str]) -> pd.DataFrame:
    table = pd.read_stata(content, preserve_dtypes=False)
    for name, column in table.items():
        column = column.str.strip() if column.dtype == "str" else column
        blank = [value for value in column.unique() if as_text(value).casefold() in blanks]
        table[name] = column.mask(column.isin(blank))
    return table


def _sheet(content: io.BytesIO, sheet: str | None) -> Iterator[list[str]]:
    sheets = pd.read_excel(
        content, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    if sheet is None:
        tables = [name for name, cells in sheets.items() if min(cells.shape) > 1]
        if len(tables) > 1:
            raise DataError(f"The sheets {examples(tables)} all hold tables. Choose with sheet=.")
        sheet = next(iter(tables or sheets))
    if str(sheet) not in sheets:
        raise unknown("sheet", sheet, sheets)
    return (list(map(as_text, row)) for row in sheets[str(sheet)].to_numpy())


def _text(content: bytes, encoding: str | None) -> tuple[Iterator[list[str]], str]:
    # A table looks nothing like prose, so the library's score for that is set aside.
    valid = from_bytes(content, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=100)
    text = str(min(valid, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise DataError("It is not text in a known encoding. Give encoding=, or save it as CSV.")

    def agreement(separator: str) -> int:
        lines = text[:100_000].splitlines()[:200]
        widths = (len(next(csv.reader([line], delimiter=separator))) for line in lines)
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    # A tie goes to the earlier separator, since commas also occur in names and numbers.
    separator = max("\t;|,", key=agreement)
    unpadded = io.StringIO(re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', text), newline=None)
    return csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True), separator
