"""Model matrices: a formula's terms evaluated on clean columns, now and for new pupils."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np
import pandas as pd
from formulaic import ModelMatrix, ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError

from vatools.design.columns import Column, as_numbers, match, missing, select
from vatools.design.formula import Part
from vatools.errors import DataError, examples

#: The most coefficients that a model may have, over all its equations.
MAX_COEFFICIENTS = 500
#: The most numbers in one model matrix, rows times columns: 1.6 GB.
MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class Recipe:
    """How a part of a formula became columns, so that new pupils get the same coding."""

    part: Part
    levels: Mapping[str, pd.Index]
    spec: ModelSpec | None
    #: Two of the fit's pupils and their rows of the matrix, if any term is computed.
    probes: Sequence[tuple[Mapping[str, Column], list[float]]] = ()

    def apply(self, data: pd.DataFrame) -> np.ndarray:
        """Build the (rows, columns) matrix of new pupils, with NaN where a value is missing."""
        self._check_pupil_by_pupil()
        columns = {name: self._read(select(data, name)) for name in self.part.variables}
        known = ~np.any([np.zeros(len(data), bool), *map(missing, columns.values())], axis=0)
        columns = {name: column[known] for name, column in columns.items()}
        built = evaluate(self.part, columns, int(known.sum()), self.spec)[0]
        matrix = np.full((len(data), len(built)), np.nan)
        for position, values in enumerate(built.values()):
            matrix[known, position] = values
        return matrix

    def _check_pupil_by_pupil(self) -> None:
        """Refuse a term such as I(x - x.mean()), which would take the new pupils' mean."""
        for pupil, fitted in self.probes:
            with suppress(DataError):
                alone = np.concatenate(list(evaluate(self.part, pupil, 1, self.spec)[0].values()))
                if np.allclose(alone, fitted, rtol=1e-9, atol=1e-12):
                    continue
            raise DataError(
                f"A term of {self.part.text!r} depends on the other rows, so new pupils cannot be "
                "coded as in the fit. Use center() or scale(), or make it a column of the frame."
            )

    def _read(self, column: pd.Series) -> Column:
        if (levels := self.levels.get(str(column.name))) is None:
            return as_numbers(column)
        return pd.Categorical.from_codes(known_codes(column, levels), levels)


def known_codes(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """Code new pupils' labels as the fit did, refusing any that it never saw."""
    codes = match(column, levels)
    if (codes == -2).any():
        raise DataError(
            f"Column {column.name!r} has {examples(column[codes == -2].unique())}, which the fit "
            f"never saw. It knows {examples(levels)}."
        )
    return codes


def evaluate(
    part: Part, columns: Mapping[str, Column], rows: int, spec: ModelSpec | None = None
) -> tuple[dict[str, np.ndarray], Recipe]:
    """Evaluate a part on columns with no missing values. Returns its named columns."""
    levels = {k: v.categories for k, v in columns.items() if isinstance(v, pd.Categorical)}
    if "Intercept" in columns:
        raise DataError("A column called 'Intercept' would pass for the constant. Rename it.")
    if not levels and all(name == "1" or name in columns for name in part.names):
        # Plain numeric terms are their own columns, and formulaic would only copy them.
        plain = {"Intercept": np.ones(1)} if "1" in part.names else {}
        plain |= {name: np.asarray(columns[name]) for name in part.names if name != "1"}
        return plain, Recipe(part, levels, None)

    computed = any(f.expr not in ("1", *columns) for term in part.terms for f in term.factors)
    if spec is None:
        _check_size(part, columns, rows, computed)
    matrix = _materialise(part, columns, rows, spec)
    built = {str(name): column.to_numpy(float) for name, column in matrix.items()}
    for name, values in built.items():
        if count := np.count_nonzero(~np.isfinite(values)):
            raise DataError(f"The term {name!r} is infinite or undefined in {count:,} rows.")
    probes = [
        ({name: c[[row]] for name, c in columns.items()}, [v[row] for v in built.values()])
        for row in ((0, -1) if computed and spec is None else ())
    ]
    return built, Recipe(part, levels, matrix.model_spec, probes)


def too_many_levels(name: str, count: int) -> DataError:
    """Make the error for a factor that would need too many coefficients."""
    return DataError(
        f"As a factor, {name!r} has {count:,} levels, and the limit is {MAX_COEFFICIENTS} "
        "coefficients. Leave it out, or merge its levels."
    )


def _materialise(
    part: Part, columns: Mapping[str, Column], rows: int, spec: ModelSpec | None
) -> ModelMatrix:
    spec = spec or ModelSpec(formula=part.terms, na_action="ignore")
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)  # a level that the fit never saw
            return spec.get_model_matrix(pd.DataFrame(columns, index=range(rows), copy=False))
    except (FormulaicError, TypeError, ValueError, DataMismatchWarning) as error:
        advice = " R's factor(x) is C(x) here." if "factor(" in part.text else ""
        raise DataError(f"Cannot evaluate {part.text!r}.{advice} {error}") from error


def _check_size(part: Part, columns: Mapping[str, Column], rows: int, computed: bool) -> None:
    """Refuse a matrix that would be too large, before any of it is built."""
    levels = {k: v.categories for k, v in columns.items() if isinstance(v, pd.Categorical)}
    for name, labels in levels.items():
        if len(labels) == 1:
            raise DataError(f"Column {name!r} is constant: always {labels[0]!r}. Leave it out.")
    width = 0
    for term in part.uses:
        sizes = {name: len(levels[name]) for name, _ in term if name in levels}
        if prod(sizes.values()) > MAX_COEFFICIENTS:
            raise too_many_levels(":".join(sizes), prod(sizes.values()))
        width += prod(size - 1 for size in sizes.values())
    if computed and rows > 20_000:
        # A term such as C(id // 2) shows its width only when evaluated, so try a sample.
        sample = np.linspace(0, rows - 1, 1500, dtype=int)
        with suppress(DataError):
            trial = {name: column[sample] for name, column in columns.items()}
            width = max(width, _materialise(part, trial, len(sample), None).shape[1])
    if width > MAX_COEFFICIENTS or width * rows > MAX_CELLS:
        raise DataError(
            f"{part.text!r} needs at least {width:,} columns of {rows:,} rows. The limits are "
            f"{MAX_COEFFICIENTS} coefficients and {MAX_CELLS:,} numbers. Merge or leave out levels."
        )
