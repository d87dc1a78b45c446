"""Reading one column of a frame, whatever its dtype, as numbers or as labels."""

import re
from numbers import Real
from typing import TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd

from vatools.errors import DataError, examples, unknown

#: Numbers (missing as NaN) or labels (missing as code -1).
Column: TypeAlias = np.ndarray | pd.Categorical

#: What people and programs write for a missing value.
BLANKS = frozenset(
    ["", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "n.a.", "nan", "null"]
    + ["<na>", "#n/a", "#div/0!", "#value!", "#ref!", "#null!", "#num!", "#name?"]
)
#: A word processor's minus signs and apostrophes, and characters that cannot be seen.
TYPOGRAPHY = str.maketrans("\u2212\u2013\u2018\u2019", "--''", "\u200b\u00ad\ufeff")
#: Text with more distinct numbers than this is taken for a score, not for categories.
FEW = 20

# A number with a decimal comma, a currency or a unit; or a date.
_QUANTITY = r"(?:[-+<>£$€] ?)*\d[\d.,]*(?: ?[%£$€]| [a-z]+)?|\d+[-/]\d+(?:[-/.]\d+(?: [\d:]+)?)?"
_CODE = re.compile(r"0*(\d+)(?:\.0+)?")


def select(data: pd.DataFrame, name: str) -> pd.Series:
    """Find a column, or say which one was probably meant."""
    if data.columns.nlevels > 1:
        raise DataError("The frame has several rows of column names. Give each column one name.")
    if name not in data.columns:
        if name in data.index.names:
            return data.index.get_level_values(name).to_series(index=data.index)
        if name not in (names := data.columns.map(str)):
            raise unknown("column", name, data.columns)
        data = data.set_axis(names, axis=1)  # a column headed by a year, say
    column = data[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(f"{column.shape[1]} columns are named {name!r}. Rename all but one.")
    return column


def as_labels(column: pd.Series) -> pd.Categorical:
    """Read labels. Blank ones are missing; two spellings of one label are refused."""
    codes, levels = _factorise(column)
    if not pd.api.types.is_numeric_dtype(levels):
        keys = pd.Index([label_key(level) for level in levels.tolist()], dtype=object)
        if (blank := keys == "").any():
            renumbered = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)
            codes, levels, keys = renumbered[codes], levels[~blank], keys[~blank]
        if (placeholder := keys.isin(BLANKS)).any():
            raise DataError(
                f"Column {column.name!r} has the text {examples(levels[placeholder])}, which would "
                "become a group. If it means missing, replace it with None; if not, rename it."
            )
        if not keys.is_unique:
            twins = levels[keys == keys[keys.duplicated()][0]].tolist()
            raise DataError(
                f"Column {column.name!r} has labels that differ only in case, spaces or the way "
                f"a number is typed: {', '.join(map(repr, twins[:5]))}. If they are one group, "
                "spell them alike, for instance with .astype(str).str.strip().str.lower(); if not, "
                "rename one."
            )
    elif levels.dtype.kind == "f":
        _refuse_infinities(levels.to_numpy(float), column.name)
        if (levels == levels.to_numpy().round()).all() and (abs(levels) < 2.0**63).all():
            levels = levels.astype(int)  # whole-number ids turn into floats beside a NaN
    return pd.Categorical.from_codes(codes, levels, validate=False)


def as_numbers(column: pd.Series, advice: str = "") -> np.ndarray:
    """Read numbers, showing any entries that are not."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
    elif column.dtype.kind in "mMc":
        raise DataError(
            f"Column {column.name!r} has type {column.dtype}. Turn it into a plain number first, "
            "such as an age in months."
        )
    else:
        codes, levels = _factorise(column)
        numbers, text = _parse(levels)
        if text.any():
            # Blanking suits a few stray words, but would wipe out a column such as "45%".
            remedy = "make them missing, with read_table's missing= or with pd.to_numeric"
            if any(re.fullmatch(_QUANTITY, label_key(level)) for level in levels[text][:FEW]):
                remedy = "turn them into plain numbers, with a decimal point and no unit"
            raise DataError(
                f"Column {column.name!r} should hold numbers, but has text in "
                f"{text[codes[codes >= 0]].sum():,} of its rows: {examples(levels[text])}. "
                f"Correct them, or {remedy}.{advice}"
            )
        values = np.append(numbers, np.nan)[codes]
    _refuse_infinities(values, column.name)
    return values


def as_covariate(column: pd.Series) -> Column:
    """Read a covariate as numbers if it is mostly numbers, and as labels otherwise."""
    if column.dtype.kind in "biufmMc":
        return as_numbers(column)
    codes, levels = _factorise(column)
    advice = f" If the column holds categories, write C({column.name})."
    numbers = _parse(levels)[0]
    numeric = ~np.isnan(numbers)
    if len(levels) > FEW or not numeric.all():
        # Among few labels, "5-10" and "2 years" are bands; "1,5" and "45%" are still numbers.
        pattern = _QUANTITY if len(levels) > FEW else r"[-+]?\d[\d.,]*%?"
        words = levels[~numeric].tolist()
        numeric[~numeric] = [bool(re.fullmatch(pattern, label_key(word))) for word in words]
    if isinstance(column.dtype, pd.CategoricalDtype):
        # A declared factor stays one, unless it looks like scores: a stray word, or fractions.
        scores = numeric.sum() > FEW and (numbers != numbers.round()).any()
    else:
        scores = numeric.sum() > FEW or numeric[codes[codes >= 0]].sum() * 2 >= (codes >= 0).sum()
    if not scores:
        return as_labels(pd.Series(pd.Categorical.from_codes(codes, levels), name=column.name))
    if (padded := levels.astype(str).str.match(r"\s*0\d")).any():
        raise DataError(f"Column {column.name!r} has codes: {examples(levels[padded])}.{advice}")
    return as_numbers(column, advice)


def missing(column: Column) -> np.ndarray:
    """Mark the missing entries."""
    return column.codes < 0 if isinstance(column, pd.Categorical) else np.isnan(column)


def take(column: Column, rows: np.ndarray) -> Column:
    """Keep some rows, and only the labels that they use."""
    if not isinstance(column, pd.Categorical):
        return column[rows]
    codes, levels = _in_use(column.codes[rows], column.categories)
    return pd.Categorical.from_codes(codes, levels, validate=False)


def match(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """Find each label among a fit's levels, however it is typed: -1 if missing, -2 if new."""
    known = dict.fromkeys(BLANKS, -1) | {
        label_key(level): i for i, level in enumerate(levels.tolist())
    }
    codes, seen = _factorise(column)
    return np.array([known.get(label_key(label), -2) for label in seen.tolist()] + [-1])[codes]


def label_key(label: object) -> str:
    """Reduce a label to what a person would read it as.

    >>> {label_key(label) for label in (7, 7.0, "007", " 7")}, label_key("Oak  School ")
    ({'7'}, 'oak school')
    """
    text = str(label)
    if text.isascii() and text.isalnum() and not text.isdigit():  # as most school codes are
        return text.lower()
    text = text if text.isascii() else normalize("NFKC", text).translate(TYPOGRAPHY)
    text = " ".join(text.split()).casefold().removesuffix(" 00:00:00")
    code = _CODE.fullmatch(text)
    return code[1] if code else text


def _factorise(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Number the values in use: in their declared order if they have one, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _in_use(column.cat.codes.to_numpy(), column.cat.categories)
    if not getattr(column.dtype, "isnative", True):  # as some binary files are read
        column = column.astype(column.to_numpy().dtype.newbyteorder())
    if getattr(column.dtype, "storage", None) == "python":
        # Python strings are numbered a third faster bare, and sorted twice as fast in a list.
        codes, seen = pd.factorize(np.asarray(column))
        order = np.array(sorted(range(len(seen)), key=seen.tolist().__getitem__), np.intp)
        return np.append(order.argsort(), -1)[codes], pd.Index(seen[order]).infer_objects()
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError as error:
        raise DataError(f"Column {column.name!r} holds neither numbers nor labels.") from error
    return codes, pd.Index(levels).infer_objects() if levels.dtype.kind == "O" else levels


def _in_use(codes: np.ndarray, levels: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Leave out the levels that no code refers to, and number the rest afresh."""
    codes = codes.astype(np.intp)
    used = np.bincount(codes + 1, minlength=len(levels) + 1)[1:] > 0
    if used.all():
        return codes, levels
    return np.append(np.cumsum(used) - 1, -1)[codes], levels[used]


def _parse(levels: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Turn distinct values into numbers, and mark those that are text other than blanks."""
    values = pd.Series([v if isinstance(v, Real | np.bool_) else str(v).strip() for v in levels])
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
    return numbers, np.isnan(numbers) & (values != "").to_numpy(bool)


def _refuse_infinities(values: np.ndarray, name: object) -> None:
    if count := np.count_nonzero(np.isinf(values)):
        raise DataError(
            f"Column {name!r} is infinite in {count:,} of its rows. Correct them or make them NaN."
        )
