"""Turning columns of text into numbers, dates, booleans or labels, without guessing."""

import re
from unicodedata import normalize

import numpy as np
import pandas as pd

from vatools.design.columns import TYPOGRAPHY, label_key
from vatools.errors import DataError

_NUMBER = r"[-+]?(?=\D?\d)(?:[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+|\d*)(?:[{1}]\d*)?(?:[eE][-+]?\d+)?"
NUMBER = {".": re.compile(_NUMBER.format(",", ".")), ",": re.compile(_NUMBER.format(".", ","))}
EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # A thousand and more, or one and a bit.
SIMPLE = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:e[-+]\d+)?")
GROUPED = re.compile(r"[.,]\d{3}[.,]")
PLAIN = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
CODE = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+")  # As a number it would lose zeros or digits.
DIGIT = re.compile(r"\d").search
DAY_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"
DATE = re.compile(
    rf"({DAY_MONTH}|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?(st|nd|rd|th)?[- ][A-Za-z]{{3,9}}[- ]\d{{2,4}}"
    r"|[A-Za-z]{3,9} \d\d?,? \d{4})([ T][\d:.]+( ?[AP]M)?)?"
)

Reading = tuple[str, str]  # An entry, and the decimal marks with which it is a number.


def as_text(cell: object) -> str:
    """Spell a spreadsheet's cell so that it reads back as the same value.

    >>> as_text(101.0), as_text(1.234), as_text("007")
    ('101', '1.2340', '007')
    """
    if not isinstance(cell, float):
        return str(cell)
    text = str(cell).removesuffix(".0")
    return text + "0" if EITHER.fullmatch(text) else text


def type_columns(
    cells: pd.DataFrame,
    blanks: frozenset[str],
    decimal: str | None,
    dayfirst: bool | None,
    point: bool,
) -> pd.DataFrame:
    """Give each column its type. ``point`` says that a bare ``1.234`` has a decimal point."""
    # Work on each column's distinct entries, indexed by the first row that holds them.
    codes, distinct = {}, {}
    for name, column in cells.items():
        codes[name], firsts = pd.factorize(column.to_numpy())
        rows = np.flatnonzero(np.diff(np.maximum.accumulate(codes[name]), prepend=-1))
        kept = ~np.fromiter(map(blanks.__contains__, map(str.casefold, firsts)), bool)
        codes[name] = np.where(kept, kept.cumsum() - 1, -1)[codes[name]]
        distinct[name] = column.iloc[rows[kept]]
    # Numbers as a program writes them need no thought, which matters in a large file.
    simple = {k: _simple(v.tolist()) for k, v in distinct.items() if decimal != ","}
    readings = {k: simple.get(k) or _readings(v) for k, v in distinct.items()}
    in_file = set().union(*(_proved(found) for found in readings.values() if found))
    table, respelt = {}, {}
    for name, entries in distinct.items():
        if simple.get(name):
            values = _to_numbers(entries.tolist())
        elif (found := readings[name]) is not None:
            own = _proved(found)
            shown = {decimal} if decimal else own or in_file or ({"."} if point else set())
            # "1,375" among 0.5 and 1.25 is more likely a slip than a thousand.
            grouped = any(GROUPED.search(text) for text, _ in found) if own else bool(in_file)
            values = _numbers(entries, found, shown, thousands=bool(decimal) or grouped)
        elif len(entries) and all(DATE.fullmatch(entry) for entry in entries):
            values = _dates(entries, dayfirst)
        elif all(entry.casefold() in ("true", "false") for entry in entries):
            values = (entries.str.casefold() == "true").astype("boolean")
        else:
            values = _labels(entries, np.bincount(codes[name] + 1)[1:])
            changed = (values != entries).to_numpy()
            if changed.any():
                respelt[name] = dict(zip(entries[changed], values[changed], strict=True))
        table[name] = values.reset_index(drop=True).reindex(codes[name]).array
    typed = pd.DataFrame(table)
    typed.attrs = {**cells.attrs, "respelt": respelt}
    return typed


def _simple(entries: list[str]) -> list[Reading] | None:
    """If a column is plainly whole numbers or decimals, an entry that shows it."""
    if not entries or not all(map(SIMPLE.fullmatch, entries)):
        return None
    proof = next((text for text in entries if "." in text and not EITHER.fullmatch(text)), None)
    if proof is None and any("." in text for text in entries):
        return None
    return [(proof, ".") if proof else (entries[0], ".,")]


def _labels(entries: pd.Series, counts: np.ndarray) -> pd.Series:
    """Give "F" and "f" their commoner spelling. Codes, in which case may matter, are left."""
    keys = pd.Series([e if DIGIT(e) else label_key(e) for e in entries.tolist()], entries.index)
    if keys.is_unique:
        return entries.astype("str")
    commonest = pd.Series(counts, entries.index).groupby(keys).transform("idxmax")
    return entries[commonest].set_axis(entries.index).astype("str")


def _readings(entries: pd.Series) -> list[Reading] | None:
    """Try each entry with a decimal point and with a comma. None unless most are numbers."""
    texts = entries.tolist()
    if 2 * sum(text[0].isalpha() for text in texts) > len(texts) or any(map(CODE.fullmatch, texts)):
        return None
    found = []
    for text in texts:
        text = text if text.isascii() else normalize("NFKC", text).translate(TYPOGRAPHY)
        if text[-1] == "-" or text[0] + text[-1] == "()":  # Accountants' negative numbers.
            text = "-" + text[:-1].removeprefix("(")
        found.append((text, "".join(mark for mark in ".," if NUMBER[mark].fullmatch(text))))
    return found if 2 * sum(not marks for _, marks in found) <= len(found) else None


def _proved(found: list[Reading]) -> set[str]:
    return {marks for _, marks in found if len(marks) == 1}


def _numbers(
    entries: pd.Series, found: list[Reading], shown: set[str], thousands: bool
) -> pd.Series:
    """Convert to numbers. Beside words such as "absent" they stay text, in plain spelling."""
    plain = []
    for (row, entry), (text, marks) in zip(entries.items(), found, strict=True):
        if len(marks) == 2 and EITHER.fullmatch(text):
            marks = "".join(shown)
            if len(marks) != 1 or not (marks in text or thousands):
                raise DataError(
                    f"Column {entries.name!r} has {entry!r} in row {row}, which could hold a "
                    "decimal mark or a thousands separator. Give decimal='.' or decimal=','."
                )
        plain.append(text.translate(PLAIN[marks[0]]) if marks else entry)
    if not all(marks for _, marks in found):
        return pd.Series(plain, dtype="str")
    return _to_numbers(plain)


def _to_numbers(plain: list[str]) -> pd.Series:
    values = pd.Series(np.array(plain, dtype=float))
    whole = len(values) and ((values % 1 == 0) & (values.abs() < 1e15)).all()
    return values.astype(np.int64) if whole else values


def _dates(entries: pd.Series, dayfirst: bool | None) -> pd.Series:
    parts = entries.str.extract(DAY_MONTH).dropna().astype(int)
    if dayfirst is None and (parts[0] != parts[1]).any():
        dayfirst = parts[0].max() > 12
        if dayfirst == (parts[1].max() > 12):
            row = (parts[0] != parts[1]).idxmax()
            raise DataError(
                f"Column {entries.name!r} has {entries[row]!r} in row {row}, and its dates do not "
                "settle whether day or month comes first. Give dayfirst=True or dayfirst=False."
            )
    american = entries.str.replace(DAY_MONTH, r"\2/\1/\3" if dayfirst else r"\1/\2/\3", regex=True)
    dates = pd.to_datetime(american, format="mixed", errors="coerce")
    # Codes can look like dates: unless all are dates, they stay as they were typed.
    valid = dates.notna().all() and not (parts[1 if dayfirst else 0] > 12).any()
    return dates if valid else entries.astype("str")
