"""Two ways to the scaled model's maximum: the paper's ECME, and Fisher scoring."""

from typing import NamedTuple

import numpy as np

from vatools.algebra import unit_matrices
from vatools.constrained.constraints import Constraints
from vatools.constrained.parsing import parse_constraints
from vatools.scaled.likelihood import evaluate
from vatools.scaled.statistics import Layout, Statistics, summarise
from vatools.scoring import State, maximise

#: ECME stops when a scoring step promises to add less than this to the log-likelihood.
ECME_TOLERANCE, ECME_ITERATIONS = 1e-9, 5000


class Estimates(NamedTuple):
    """The maximum for each replicate, in the data's own units.

    ``joint_cov`` is the inverse information for beta, the lower triangle of D and the
    scale variances, ignoring any constraints. ``theta`` is in the working units of
    ``likelihood``, and can start another fit. ``trace`` is kept by ECME alone.
    """

    beta: np.ndarray
    unit_cov: np.ndarray
    scale_variances: np.ndarray
    joint_cov: np.ndarray
    llf: np.ndarray
    converged: np.ndarray
    boundary: np.ndarray
    theta: np.ndarray
    trace: np.ndarray | None

    @property
    def beta_cov(self) -> np.ndarray:
        """The paper's I^11: the covariance of beta when the scales are estimated too."""
        return self.joint_cov[:, : self.beta.shape[1], : self.beta.shape[1]]


def identified(layout: Layout) -> bool:
    """Say whether the information is of full rank, at parameters of no special kind."""
    rng, p, q = np.random.default_rng(0), layout.x.shape[1], layout.z.shape[1]
    stats = summarise(layout, rng.normal(size=(1, len(layout.x))))
    theta = np.append(np.eye(q)[np.tril_indices(q)] / q, np.zeros(len(layout.counts)))
    free = parse_constraints(None, [""] * p)
    joint = evaluate(stats, theta[None], free, rng.normal(size=(1, p)))["joint"][0]
    return bool(_definite(joint, 1e-10) and joint.diagonal().min() > 1e-14 * joint.max())


def _definite(information: np.ndarray, least: float) -> np.ndarray:
    size = np.sqrt(np.abs(information.diagonal(0, -2, -1)) + 1e-200)
    unitless = np.nan_to_num(information / size[..., None] / size[..., None, :])
    return np.linalg.eigvalsh(unitless)[..., 0] > least


def starting_values(stats: Statistics) -> np.ndarray:
    """Fit the scales with D = 0, then hand half of each variance to the random effects.

    That first fit is concave in tau = 1 / sigma, so Newton's method finds it quickly.
    """
    counts, (size, p, _) = stats.layout.counts, stats.fitted.shape
    yy, q = stats.ww[:, p:, p:], stats.layout.z.shape[1]
    tau = np.sqrt(counts / yy.diagonal(0, 1, 2).clip(1e-100))
    for _ in range(20):
        scaled = yy * tau[:, None] * tau[..., None]
        change = np.matvec(np.linalg.inv(scaled + np.diag(counts)), counts - scaled.sum(axis=2))
        tau *= 1 + change.clip(-0.9)
        if np.abs(change).max() < 0.01:
            break
    cov = np.tile(np.eye(q)[np.tril_indices(q)] / q, (size, 1))
    return np.column_stack([cov, -np.log(tau * np.sqrt(2))])


@np.errstate(invalid="ignore")  # A replicate with no maximum is reported in ``converged``.
def scoring(
    stats: Statistics, constraints: Constraints, start: np.ndarray | None = None
) -> Estimates:
    """Maximise over D and the scales together, for every replicate at once."""
    state = maximise(
        lambda theta, active: evaluate(stats.take(active), theta, constraints),
        starting_values(stats) if start is None else start,
        stats.layout.z.shape[1],
    )
    return _estimates(stats, constraints, state)


def ecme(stats: Statistics, constraints: Constraints) -> Estimates:
    """Run the algorithm of Ahammed and Bhattacharya's Section 3 on one data set.

    Two safeguards are added. The Fisher step is halved until the variances are positive
    and the likelihood has not fallen. And small steps do not count as convergence, since
    a slow EM algorithm takes them far from the maximum: the score must vanish.
    """
    layout, m, q = stats.layout, len(stats.layout.counts), stats.layout.z.shape[1]
    theta = starting_values(stats)
    state = evaluate(stats, theta, constraints)
    trace, converged = [state["llf"][0]], False
    while not converged and len(trace) <= ECME_ITERATIONS:
        # E-step and first CM step: the mean of E(b b' | y) is D + 2 D (dl/dD) D / J.
        cov = np.tensordot(theta[0, :-m], unit_matrices(q), 1)
        cov += 2 * cov @ state["by_cov"][0] @ cov / len(layout.kind)
        theta[0, :-m] = cov[np.tril_indices(q)]
        # Second CM step: beta, by the quadratic programme of Equation 3.2.
        before = evaluate(stats, theta, constraints)
        # Third CM step: Equation 3.3, as a proportional change in each sigma squared.
        change = 2 * np.linalg.solve(before["joint"][0, -m:, -m:], before["score"][0, -m:])
        state = before
        for share in 0.5 ** np.arange(30):
            if (share * change > -1).all():
                trial = theta + np.pad(np.log1p(share * change) / 2, (theta.shape[1] - m, 0))
                after = evaluate(stats, trial, constraints, before["beta"])
                if after["llf"] >= before["llf"]:
                    theta, state = trial, after
                    break
        trace.append(state["llf"][0])
        promise = before["score"][0] @ np.linalg.solve(before["information"][0], before["score"][0])
        converged = promise / 2 < ECME_TOLERANCE + 1e-13 * abs(trace[-1])
    state |= {"theta": theta, "converged": np.array([converged]), "boundary": np.array([False])}
    return _estimates(stats, constraints, state)._replace(trace=np.array(trace))


def _estimates(stats: Statistics, constraints: Constraints, state: State) -> Estimates:
    """Undo the layout's rotations, and go from log sigma to sigma squared."""
    layout, (_, p, m) = stats.layout, stats.fitted.shape
    x_back, z_back = np.linalg.inv(layout.x_root), np.linalg.inv(layout.z_root)
    units = z_back @ unit_matrices(len(z_back)) @ z_back.T
    variances = np.exp(2 * state["theta"][:, -m:].clip(-150, 150))
    back = np.zeros_like(state["joint"])
    back[:, :p, :p], back[:, p:-m, p:-m] = x_back, units[:, *np.tril_indices(len(z_back))].T
    back[:, -m:, -m:] = 2 * variances[..., None] * np.eye(m)
    # Far out on a ridge the information loses its rank, and a small step proves nothing.
    converged = state["converged"] & _definite(state["information"], 1e-13)
    sound = converged[:, None, None]
    cov = back @ np.linalg.inv(np.where(sound, state["joint"], np.eye(back.shape[1]))) @ back.mT
    return Estimates(
        beta=constraints.snap(state["beta"] @ x_back.T, cov[:, :p, :p]),
        unit_cov=np.tensordot(state["theta"][:, :-m], units, 1),
        scale_variances=variances,
        joint_cov=np.where(sound, cov, np.nan),
        llf=state["llf"],
        converged=converged,
        boundary=state["boundary"],
        theta=state["theta"],
        trace=None,
    )
