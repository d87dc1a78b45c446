"""Finding the table among a file's titles, units, totals, notes and empty rows."""

import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

import numpy as np
import pandas as pd

from vatools.errors import DataError, examples

UNITS = re.compile(r"-*|[(\[]\D.*[)\]]")
FOOTER = re.compile(r"(grand )?totals?:?|average|mean|# .*|(source|notes?):.*", re.IGNORECASE)


def find_table(rows: Iterable[list[str]]) -> pd.DataFrame:
    """Cut the table out of rows of text. The index holds the file's row numbers."""
    grid, lengths = _grid(rows)
    if min(grid.shape) < 2:
        raise DataError("It needs a header and rows, split by commas, semicolons, tabs or bars.")
    text, filled = lambda row: grid.loc[row].to_numpy(), grid.to_numpy().astype(bool)
    count = pd.Series(filled.sum(axis=1), grid.index)
    # A title is narrower than the table; a header reaches as far as the rows do, with few gaps.
    reach = pd.Series(filled.shape[1] - filled[:, ::-1].argmax(axis=1), grid.index)
    usual = reach[count > 1].quantile(0.5, interpolation="higher")
    top = ((reach >= usual) & (2 * count > reach)).idxmax()
    header, body = text(top), grid.loc[top + 1 :]
    if any(re.fullmatch(r"(?!(19|20)\d\d$)[-+]?\d+[.,]?\d*", name) for name in header):
        raise DataError(
            f"Row {top} ({examples(header)}) should be the header, but holds numbers. "
            "Give every column a name, and put quotes round entries that contain the separator."
        )
    # Files pasted together repeat their header.
    if (repeated := (body.to_numpy() == header).all(axis=1)).any():
        body = body[~repeated]
    if len(body) and all(map(UNITS.fullmatch, text(body.index[0]))):
        body = body.iloc[1:]
    while len(body):
        first = next(filter(None, text(row := body.index[-1])))
        note = count[row] == 1 and (" " in first or row - 1 not in grid.index)
        if not (note or FOOTER.fullmatch(first)):
            break
        body = body.iloc[:-1]
    if body.empty:
        raise DataError(f"It has a header in row {top}, but no rows below it.")
    short = lengths[body.index - 1] <= grid.columns[header != ""][-1]
    if (crooked := short | (reach[body.index] > reach[top])).any():
        row = crooked.idxmax()
        raise DataError(
            f"Row {row} ({examples(text(row)[: reach[row]], 8)}) does not line up with the header "
            f"in row {top}. Name every column, give each row an entry (or a blank) for each, and "
            "put quotes round entries that contain the separator."
        )
    names = pd.Index([" ".join(name.split()) or f"column_{k}" for k, name in enumerate(header, 1)])
    if names.has_duplicates:
        raise DataError(f"Two columns are called {names[names.duplicated()][0]!r}. Rename one.")
    used = [bool(name) or any(body[column]) for column, name in zip(body, header)]
    table = body.set_axis(names, axis=1).loc[:, used]
    skipped = grid.index[~grid.index.isin(body.index)].drop(top)
    table.attrs["skipped"] = {row: " ".join(filter(None, text(row))) for row in skipped}
    return table


def _grid(rows: Iterable[list[str]]) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows and columns that hold anything, and the length of every row."""
    widths: list[int] = []

    def measured(line: list[str]) -> list[str]:
        widths.append(len(line))
        return line

    # Marks and codes repeat, so the cache keeps one copy of each in place of millions.
    entries = map(lru_cache(4096)(str.strip), chain.from_iterable(map(measured, rows)))
    try:
        cells = np.fromiter(entries, object)
    except csv.Error as error:
        raise DataError(f"Row {len(widths) + 1} has a stray quotation mark. Remove it.") from error
    filled, lengths = np.flatnonzero(cells), np.array(widths, int)
    row = np.arange(len(lengths)).repeat(lengths)[filled]
    column = filled - (lengths.cumsum() - lengths)[row]
    down, across = np.bincount(row) > 0, np.bincount(column) > 0
    grid = np.full((down.sum(), across.sum()), "", object)
    grid[(down.cumsum() - 1)[row], (across.cumsum() - 1)[column]] = cells[filled]
    labels = np.flatnonzero(down) + 1, np.flatnonzero(across)
    return pd.DataFrame(grid, *labels, dtype=object, copy=False), lengths
