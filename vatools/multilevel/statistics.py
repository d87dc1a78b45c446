"""Sufficient statistics: all that the likelihood needs to know about the pupils."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from vatools.design import Design
from vatools.errors import unknown


@dataclass(frozen=True)
class Basis:
    """The working units: in each equation, orthonormal covariates and a unit residual.

    Cross-products square the condition number, and in these units it is one. The *terms*
    T are all the working covariates followed by the working outcomes.
    """

    terms: np.ndarray  # (columns, terms): T from the design's columns
    effects: np.ndarray  # (random columns, effects): Z from the design's random columns
    term_equation: np.ndarray  # (terms,)
    effect_equation: np.ndarray  # (effects,)
    scale: np.ndarray  # (equations,): the user's score per working score
    to_beta: np.ndarray  # the user's beta is beta_origin + to_beta @ working beta
    beta_origin: np.ndarray
    to_effect: np.ndarray  # the user's u is to_effect @ working u

    def users_beta(self, beta: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put (replicates, p) working coefficients and their covariances in the user's units."""
        return self.beta_origin + beta @ self.to_beta.T, self.to_beta @ cov @ self.to_beta.T

    def working_beta(self, beta: np.ndarray) -> np.ndarray:
        """Put the user's (replicates, p) coefficients in working units."""
        return np.linalg.solve(self.to_beta, (beta - self.beta_origin).T).T


@dataclass(frozen=True)
class Statistics:
    """Sums over pupils, kept apart for each pattern of observed scores.

    Schools are on the last axis, so that algebra on their small matrices runs along
    contiguous memory. Schools with the same Z'Z form a *class*, and share that algebra.
    """

    basis: Basis
    patterns: np.ndarray  # (patterns, equations): which scores are observed
    counts: np.ndarray  # (patterns,): pupils
    tt: np.ndarray  # (replicates, patterns, terms, terms): T'T
    zz: np.ndarray  # (replicates, effects, effects, patterns, schools): Z'Z
    sums: np.ndarray  # (replicates, patterns x random columns x columns, schools)
    classes: np.ndarray  # (schools,): each school's class
    typical: np.ndarray  # (classes,): one school of each class
    members: np.ndarray  # (classes,): the number of schools

    def take(self, replicates: np.ndarray) -> Self:
        """Keep some replicates."""
        return replace(
            self, tt=self.tt[replicates], zz=self.zz[replicates], sums=self.sums[replicates]
        )


def summarise(design: Design, replace: Mapping[str, np.ndarray] | None = None) -> Statistics:
    """Read the pupils once.

    ``replace`` gives (replicates, pupils) arrays to stand in for columns of the design,
    usually the outcomes. Columns derived from them, such as interactions, do not follow.
    """
    sets, count, width = design.patterns[0], len(design.schools), len(design.names)
    random = sorted({0, *(column for equation in design.equations for column in equation.z)})

    def add_up(values: np.ndarray, out: np.ndarray, changed: list[int]) -> None:
        """Work out the entries of Z'[X, y] that involve a changed column."""
        for z, first in enumerate(random):
            for second in range(width) if first in changed else changed:
                if second in random[:z]:
                    out[:, z, second] = out[:, random.index(second), first]
                elif first or values is not design.values:
                    products = values[second] * values[first] if first else values[second]
                    out[:, z, second] = design.add_up(products)

    cross, sums = design.cross[None], design.totals[None, :, None].repeat(len(random), axis=2)
    add_up(design.values, sums[0], random[1:])
    if replace:
        for name in replace.keys() - design.names:
            raise unknown("column of the design", name, design.names)
        changed = [i for i, name in enumerate(design.names) if name in replace]
        size, values = len(next(iter(replace.values()))), design.values.copy()
        cross, sums = cross.repeat(size, axis=0), sums.repeat(size, axis=0)
        for r in range(size):
            for i in changed:
                values[i] = replace[design.names[i]][r] - design.shift[i]
                values[i, np.isnan(values[i])] = 0  # a missing score, which has no weight
            cross[r] = design.cross_products(values)
            add_up(values, sums[r], changed)

    basis = _basis(design, random)
    pairs = np.einsum("za,wb->abzw", basis.effects, basis.effects)
    zz = np.tensordot(pairs, sums[:, :, :, random], axes=([2, 3], [2, 3]))
    # With random intercepts alone, Z'Z is just the school's size in each pattern.
    classes = np.arange(count) if len(random) > 1 else np.zeros(count, int)
    for sizes in sums[0, :, 0, 0].astype(int):
        classes = pd.factorize(classes * (sizes.max() + 1) + sizes)[0]
    members, typical = np.bincount(classes), np.empty(classes.max() + 1, int)
    typical[classes] = np.arange(count)
    return Statistics(
        basis,
        sets,
        design.cross[:, 0, 0],
        tt=basis.terms.T @ cross @ basis.terms,
        zz=np.ascontiguousarray(zz.transpose(2, 0, 1, 3, 4)),
        sums=sums.reshape(len(sums), -1, count),
        classes=classes,
        typical=typical,
        members=members.astype(float),
    )


def _basis(design: Design, random: list[int]) -> Basis:
    each = np.arange(len(design.equations))
    fixed = each.repeat([len(equation.x) for equation in design.equations])
    varying = each.repeat([len(equation.z) for equation in design.equations])
    # Orthogonalising y after X leaves its least-squares residual.
    columns = [c for e in design.equations for c in e.x] + [e.y for e in design.equations]
    term_equation, p = np.concatenate([fixed, each]), len(fixed)
    terms, weights = _orthonormalise(design, columns, term_equation)
    effects, spread = _orthonormalise(design, [c for e in design.equations for c in e.z], varying)
    scale = 1 / weights.diagonal()[p:]
    return Basis(
        terms,
        effects[random],
        term_equation,
        varying,
        scale,
        to_beta=weights[:p, :p] * scale[fixed],
        beta_origin=-weights[:p, p:] @ scale,
        to_effect=spread * scale[varying],
    )


def _orthonormalise(
    design: Design, chosen: list[int], equation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt within each equation, as weights on the stored columns and on the user's."""
    columns, together = np.eye(len(design.names))[:, chosen], equation == equation[:, None]
    # An equation's intercept absorbs its shifts. If it has none, they are added back.
    absorbs, shift = together * columns[0, :, None], design.shift[chosen]
    undo = np.eye(len(chosen)) - absorbs * shift
    columns[0] += shift * (1 - absorbs.sum(axis=0))
    products = (columns.T @ design.mean_products)[equation, range(len(chosen))] @ columns
    weights = np.linalg.inv(np.linalg.cholesky(products * together).T)
    return columns @ weights, undo @ weights
