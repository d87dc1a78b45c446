"""Fisher scoring for many replicates at once, keeping a covariance matrix semidefinite."""

from collections.abc import Callable

import numpy as np

from vatools.algebra import identity, unit_matrices

#: Arrays with one row for each replicate.
State = dict[str, np.ndarray]

#: Stop when a full step promises to raise the log-likelihood by less than this.
TOLERANCE = 1e-10
MAX_ITERATIONS = 300


def maximise(
    evaluate: Callable[[np.ndarray, np.ndarray], State], start: np.ndarray, size: int
) -> State:
    """Maximise a log-likelihood whose parameters begin with a covariance matrix.

    Parameters
    ----------
    evaluate
        Called with the parameters of the replicates still running, and their positions.
        Returns ``llf`` (-inf where the parameters are invalid), ``score``, a positive
        definite ``information``, and anything else to be kept at the maximum.
    start
        (replicates, parameters). The first entries are the lower triangle, row by row,
        of a ``size`` by ``size`` matrix, which stays positive semidefinite.

    Returns
    -------
    What ``evaluate`` gave at the maximum, with ``theta``, ``converged``, ``iterations``
    and ``boundary`` (whether the matrix is singular there).
    """
    theta, active = start.astype(float), np.arange(len(start))
    state = evaluate(theta, active)
    curvature, length = state["information"].copy(), np.ones(len(theta))
    converged, boundary = np.zeros((2, len(theta)), bool)
    iterations = np.zeros(len(theta), int)
    for _ in range(MAX_ITERATIONS):
        score, metric = state["score"][active], curvature[active]
        step, clipped = _step(theta[active], score, metric, size)
        gain = np.vecdot(step, score - np.matvec(metric, step) / 2)
        done = (-1e-6 < gain) & (gain < TOLERANCE) & np.isfinite(state["llf"][active])
        done &= boundary[active] | ~clipped  # the boundary must be reached, not just approached
        converged[active[done]] = True
        going = ~done & (length[active] > 1e-10) & np.isfinite(gain)
        if not going.any():
            break
        active, gain, clipped, score = active[going], gain[going], clipped[going], score[going]
        step = step[going] * length[active, None]
        trial = evaluate(theta[active] + step, active)
        iterations[active] += 1

        rounding = TOLERANCE + 1e-13 * np.abs(trial["llf"])
        better = trial["llf"] > state["llf"][active] - np.minimum(rounding, 1e-4)
        # Scoring is quickest from afar. Close by, in small samples, it crawls unless
        # the expected information is corrected towards the observed.
        secant = _bfgs(metric[going], step, score - trial["score"])
        secant += 0.02 * (trial["information"] - secant)  # or repeated damping makes it singular
        # Damping can also inflate it, until short steps pass for convergence.
        sane = (secant.diagonal(0, 1, 2) < 30 * trial["information"].diagonal(0, 1, 2)).all(axis=1)
        close, moved = (sane & (gain < 0.1))[:, None, None], active[better]
        curvature[moved] = np.where(close, secant, trial["information"])[better]
        theta[moved] += step[better]
        boundary[moved] = (clipped & (length[active] == 1))[better]
        for name, values in trial.items():
            state[name][moved] = values[better]
        length[active] = np.minimum(length[active] * np.where(better, 2, 0.5), 1)
    return state | {
        "theta": theta,
        "converged": converged,
        "iterations": iterations,
        "boundary": boundary,
    }


def _bfgs(metric: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The BFGS update, damped so that the metric stays positive definite."""
    expected = np.matvec(metric, step)
    bend, found = np.abs(np.vecdot(step, expected)) + 1e-300, np.vecdot(step, change)
    share = 0.8 * bend / np.maximum(bend - found, 0.8 * bend)
    change = expected + share[:, None] * (change - expected)
    gained = change / np.sqrt(np.maximum(found, 0.2 * bend))[:, None]
    lost = expected / np.sqrt(bend)[:, None]
    return metric + gained[:, None] * gained[..., None] - lost[:, None] * lost[..., None]


def _step(
    theta: np.ndarray, score: np.ndarray, metric: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best step under the quadratic model, and whether the boundary cut it short."""
    units = unit_matrices(size)
    split = len(units)
    ridge = identity(theta.shape[1]) * (1e-13 * metric + 1e-200)
    cov = np.linalg.inv(metric + ridge)  # even if it is singular
    step = np.matvec(cov, score)
    target = (theta + step)[:, :split]
    roots = np.linalg.eigvalsh(
        np.einsum("rt,tab->rab", np.where(np.isfinite(target), target, 0), units)
    )
    clipped = roots.min(axis=1, initial=0) < 0
    if clipped.any():
        target, cov, now = target[clipped], cov[clipped], theta[clipped, :split]
        inner = np.linalg.inv(cov[:, :split, :split])
        nearest = project(target, inner, size, now)
        step[clipped] += np.matvec(cov[:, :, :split] @ inner, nearest - target)
        step[clipped, :split] = nearest - now
    return step, clipped


def project(
    target: np.ndarray, metric: np.ndarray, size: int, start: np.ndarray, tolerance: float = 1e-9
) -> np.ndarray:
    """Find the semidefinite matrix nearest to ``target`` in a metric; all are lower triangles.

    Cutting negative eigenvalues to zero solves this only in the plain Euclidean metric. So
    we change units to make the metric nearly that, and use accelerated projected gradients.
    """
    units = unit_matrices(size)
    norms = units.sum(axis=(1, 2))
    diagonal = np.einsum("rtu,u,tab->rab", metric, norms == 1, units / norms[:, None, None])
    roots, vectors = np.linalg.eigh(diagonal)
    roots = np.maximum(np.abs(roots), 1e-12 * np.abs(roots).max(axis=1, keepdims=True))
    stretch = (vectors / roots[:, None] ** 0.25)[:, None]
    basis = units / np.sqrt(norms)[:, None, None]
    back = (stretch @ basis @ stretch.mT)[..., *np.tril_indices(size)].mT
    metric, flat = back.mT @ metric @ back, basis.reshape(len(basis), -1)
    extremes = np.linalg.eigvalsh(metric)
    ratio = np.sqrt(np.abs(extremes[:, :1] / extremes[:, -1:]))
    target, point = np.linalg.solve(back, np.stack([target, start], axis=2)).transpose(2, 0, 1)
    ahead = point
    for _ in range(200):
        moved = ahead - np.matvec(metric, ahead - target) / extremes[:, -1:]
        roots, vectors = np.linalg.eigh((moved @ flat).reshape(-1, size, size))
        cut = (vectors * np.maximum(roots, 0)[:, None]) @ vectors.mT
        last, point = point, cut.reshape(len(cut), -1) @ flat.T
        if (np.abs(point - ahead).max(axis=1) * np.sqrt(extremes[:, -1]) < tolerance).all():
            break
        ahead = point + (1 - ratio) / (1 + ratio) * (point - last)
    return np.matvec(back, point)
