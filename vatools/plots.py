"""The book's figure style, and the two standard pictures of school effects."""

from collections.abc import Iterable
from types import MappingProxyType
from typing import Literal

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from vatools.design.columns import match
from vatools.errors import DataError, examples, unknown
from vatools.league.table import BANDS, choose_equations, league_table
from vatools.multilevel import Fit

#: Okabe and Ito's colour-blind-safe hues in the order lines take them, then three neutrals.
COLOURS = MappingProxyType(
    {
        "blue": "#0072B2",
        "orange": "#E69F00",
        "green": "#009E73",
        "red": "#D55E00",
        "purple": "#CC79A7",
        "sky": "#56B4E9",
        "yellow": "#F0E442",
        "black": "#22272E",
        "grey": "#7A828C",
        "light": "#D5D9DE",
    }
)


def use_style() -> None:
    """Give every later figure the book's style, sized for a column of about 750 pixels."""
    lines = [COLOURS[name] for name in ("blue", "orange", "green", "red", "purple", "sky", "grey")]
    ink = COLOURS["black"]
    mpl.rc("figure", figsize=(7.2, 4.0), dpi=104, facecolor="white")
    mpl.rc("figure.constrained_layout", use=True)
    mpl.rc("font", size=10.5)
    mpl.rc("text", color=ink)
    mpl.rc("axes", prop_cycle=cycler(color=lines), facecolor="white", grid=True, axisbelow=True)
    mpl.rc("axes", edgecolor=COLOURS["grey"], labelcolor=ink, labelpad=6)
    mpl.rc("axes", titlesize="medium", titlelocation="left", titleweight="bold")
    mpl.rc("axes.spines", top=False, right=False)
    mpl.rc("grid", color="#ECEEF1", linewidth=0.8)
    for axis in ("xtick", "ytick"):
        mpl.rc(axis, color=COLOURS["grey"], labelcolor=ink, labelsize=9.5)
    mpl.rc("lines", linewidth=1.9, markersize=5)
    mpl.rc("legend", frameon=False, fontsize=9.5)
    mpl.rc("image", cmap="cividis")


def caterpillar(
    fit: Fit | pd.DataFrame,
    outcome: object = None,
    *,
    highlight: object = (),
    ax: Axes | None = None,
) -> Axes:
    """Plot each school's value added and its interval, from the lowest to the highest.

    Up to 25 schools are named on the axis. Above 150, the intervals of 150 evenly
    spaced schools are drawn, and a line runs through the value added of them all.

    Parameters
    ----------
    fit
        A result of ``va.fit``, or its ``va.league_table``.
    outcome
        The subject or cohort, if there are several.
    highlight
        A school, or a list of schools, to mark and name.
    """
    table = fit if isinstance(fit, pd.DataFrame) else league_table(fit, _one(fit, outcome)[1])
    if table.index.nlevels > 1:
        if outcome not in (names := table.index.unique(0)):
            raise DataError(f"Choose an outcome to plot: {examples(names)}.")
        table = table[table.index.get_level_values(0) == outcome].droplevel(0)
    table = table.sort_values("value_added", kind="stable")
    count, marked = len(table), _find(table.index, highlight)
    x, value = np.arange(1, count + 1), table["value_added"].to_numpy()
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    drawn = np.isin(x, np.linspace(1, count, 150).round())

    ax = ax or plt.subplots()[1]
    width = np.interp(count, [20, 150], [2.0, 0.9])
    for band, colour in zip(BANDS, ("blue", "grey", "orange"), strict=True):
        member = (table["band"] == band).to_numpy()
        shown, label = member & drawn, f"{band.capitalize()} ({member.sum():,})"
        ax.vlines(x[shown], lower[shown], upper[shown], COLOURS[colour], lw=width, label=label)
        if count <= 150:
            ax.plot(x[shown], value[shown], "o", color=COLOURS[colour], ms=2.6 * width)
    if count > 150:
        ax.plot(x, value, color=COLOURS["black"], lw=1.4)
    ax.vlines(x[marked], lower[marked], upper[marked], COLOURS["black"], lw=2, zorder=3)
    named = marked if count > 25 else marked[:0]
    _finish(ax, "upper left", x[named], value[named], table.index[named], upper[named])

    thinned = f" (intervals for 150 of {count:,})" if count > 150 else ""
    interval = f"{100 * table.attrs['level']:g}% interval" if "level" in table.attrs else "interval"
    ax.set_xlabel(f"Schools, from lowest to highest value added{thinned}")
    ax.set_ylabel(f"Value added, with {interval}")
    ax.grid(axis="x", visible=False)
    if count <= 25:
        names = [_short(name) for name in table.index]
        ax.set_xticks(x, names, parse_math=False)
        if max(map(len, names)) * count > 60:
            plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
        ax.plot(x[marked], value[marked], "D", color=COLOURS["black"], mec="white", ms=8, zorder=4)
        for position in marked:
            ax.get_xticklabels()[position].set_fontweight("bold")
    return ax


def funnel(
    fit: Fit, outcome: object = None, *, highlight: object = (), ax: Axes | None = None
) -> Axes:
    """Plot each school's mean total residual against its number of pupils.

    The limits are ± z sigma_e / sqrt(n): where 95% and 99.8% of schools would fall if no
    school had any effect. ``outcome`` and ``highlight`` are as for ``caterpillar``.
    """
    k = _one(fit, outcome)[0]
    design, listed = fit.design, np.flatnonzero(fit.design.sizes[k])
    marked, pupils = _find(design.schools[listed], highlight), design.sizes[k, listed]
    equation = design.equations[k]
    beta = fit.params[[design.qualify(equation, term) for term in equation.coefficients]]
    mean = design.school_means(k, (equation.y, *equation.x)) @ np.append(1, -beta)
    sd = np.sqrt(fit.estimates.pupil_cov[0, k, k])

    ax = ax or plt.subplots()[1]
    sizes = np.geomspace(0.9 * pupils.min(), 1.08 * pupils.max(), 200)
    for share, line in ((0.95, "--"), (0.998, "-")):
        limit = ndtri((1 + share) / 2) * sd / np.sqrt(sizes)
        outside = np.sum(np.abs(mean) * np.sqrt(pupils) > ndtri((1 + share) / 2) * sd)
        label = f"{100 * share:g}% limits ({outside:,} of {len(mean):,} outside)"
        ax.plot(sizes, limit, line, color=COLOURS["red"], lw=1.2, label=label)
        ax.plot(sizes, -limit, line, color=COLOURS["red"], lw=1.2)
    size, alpha = (np.interp(np.log10(len(mean)), [2, 4], ends) for ends in ([24, 4], [0.85, 0.25]))
    ax.scatter(pupils, mean, size, COLOURS["blue"], alpha=alpha, lw=0, rasterized=len(mean) > 2000)
    # The limits for a very small school would otherwise set the scale.
    reach = 1.15 * max(np.abs(mean).max(), 3.1 * sd / np.sqrt(np.median(pupils)))
    ax.set(xlabel="Pupils in the school", ylabel="Mean total residual", ylim=(-reach, reach))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    _finish(
        ax,
        "upper right",
        pupils[marked],
        mean[marked],
        design.schools[listed][marked],
        mean[marked],
    )
    return ax


def _one(fit: Fit, outcome: object) -> tuple[int, str]:
    names = {k: fit.design.equations[k].name for k in choose_equations(fit, outcome)}
    if len(names) > 1:
        raise DataError(f"Choose an outcome to plot: {examples(names.values())}.")
    return names.popitem()


def _find(schools: pd.Index, wanted: object) -> np.ndarray:
    names = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    found = match(pd.Series(names, dtype=object), schools) if names else np.zeros(0, int)
    if (found < 0).any():
        raise unknown("school", names[found.argmin()], schools)
    return np.unique(found)


def _short(label: object) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= 24 else f"{text[:15]}…{text[-8:]}"


def _finish(
    ax: Axes,
    corner: Literal["upper left", "upper right"],
    x: np.ndarray,
    y: np.ndarray,
    names: pd.Index,
    tops: np.ndarray,
) -> None:
    """Add the zero line and the legend, and name the marked schools clear of one another."""
    ink, (left, right), (bottom, top) = COLOURS["black"], ax.get_xlim(), ax.get_ylim()
    ax.axhline(0, color=ink, lw=0.8)
    ax.plot(x, y, "D", color=ink, mec="white", ms=7, zorder=4)
    across, up = (x - left) / (right - left), (tops - bottom) / (top - bottom) + 0.05
    # Sizes are shares of the axes. Each label rises until it hides no label or marked point.
    points = 72 / ax.figure.dpi
    half = np.array([8 + 3 * len(_short(name)) for name in names]) / (ax.bbox.width * points)
    centre, row = np.clip(across, half, 1 - half), 22 / (ax.bbox.height * points)
    placed: list[int] = []
    for i in np.argsort(up):
        near = [k for k in placed if abs(centre[i] - centre[k]) < half[i] + half[k]]
        markers = (y[np.abs(across - centre[i]) < half[i]] - bottom) / (top - bottom)
        while (np.abs(up[i] - np.append(up[near], markers)) < row).any():
            up[i] += row / 4
        placed.append(i)
        ax.annotate(
            _short(names[i]),
            (x[i], tops[i]),
            (left + centre[i] * (right - left), bottom + up[i] * (top - bottom)),
            ha="center",
            fontsize="small",
            parse_math=False,
            zorder=6 + 1 / len(placed),  # A higher label's line passes behind a lower label.
            bbox={"boxstyle": "round,pad=0.2", "fc": "white", "ec": COLOURS["light"]},
            arrowprops={"arrowstyle": "-", "color": ink, "lw": 0.6, "shrinkA": 0},
        )
    below_legend = centre - half < 0.5 if corner == "upper left" else centre + half > 0.5
    room = (up + row) / np.where(below_legend, max(1 - 2.3 * row, 0.5), 1)
    ax.set_ylim(bottom, bottom + (top - bottom) * max([1.08, *room]))
    ax.legend(loc=corner, fontsize="small", frameon=True, edgecolor="none").set_in_layout(False)
