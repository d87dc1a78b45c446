"""The result of sampling: labelled draws, their summaries and their diagnostics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from vatools.coefficients import Coefficients, percentile_intervals
from vatools.design import Design
from vatools.display import Summary
from vatools.endogeneity.diagnostics import by_chain, convergence
from vatools.endogeneity.equations import Equations
from vatools.endogeneity.gibbs import Draws, Moments
from vatools.multilevel.variances import derive


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Coefficients):
    """Draws from ``sample_endogenous``. ``params`` and ``bse`` are posterior means and SDs."""

    design: Design
    _model: Equations
    _moments: Moments
    _kept: Draws
    _scales: np.ndarray
    _precisions: np.ndarray
    sampler: str
    burn_in: int

    @property
    def draws(self) -> pd.DataFrame:
        """A row for each (chain, draw), and a column for each coefficient and (co)variance.

        ArviZ takes them in a line: ``arviz.summary(posterior.draws.to_xarray())``.
        """
        design, shape = self.design, self._kept.coefficients.shape[:2]
        values, school, pupil = (part.reshape(-1, *part.shape[2:]) for part in self._kept)
        derived = derive(design, school, pupil)
        columns = dict(zip(design.coefficients, values.T))
        columns |= {
            name: v for name, v in derived.items() if name.startswith(("school ", "pupil "))
        }
        index = pd.MultiIndex.from_product([range(n) for n in shape], names=["chain", "draw"])
        return pd.DataFrame(columns, index)

    @property
    def params(self) -> pd.Series:
        """The coefficients' posterior means."""
        return self.draws[self.design.coefficients].mean()

    def cov_params(self) -> pd.DataFrame:
        """Their posterior covariance matrix."""
        return self.draws[self.design.coefficients].cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Central credible intervals for the coefficients."""
        return percentile_intervals(self.draws[self.design.coefficients], alpha)

    def variance_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """The posterior means, SDs and credible intervals of the variances and correlations."""
        draws = self.draws.drop(columns=self.design.coefficients)
        table = pd.DataFrame({"estimate": draws.mean(), "se": draws.std()})
        return table.join(percentile_intervals(draws, alpha))

    def to_dict(self) -> dict[str, np.ndarray]:
        """Each parameter's draws as a (chains, draws) array, the layout that ArviZ reads."""
        return by_chain(self.draws)

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        return convergence(self.draws)

    def diagnostics(self) -> pd.DataFrame:
        """Each parameter's R-hat, effective sample sizes and Monte Carlo standard error."""
        return self._diagnostics.copy()

    @property
    def converged(self) -> bool:
        """Whether every R-hat is below 1.05 and every effective sample size above 100."""
        return bool(((self._diagnostics["r_hat"] < 1.05) & (self._diagnostics["ess"] > 100)).all())

    @property
    def prior_share(self) -> float:
        """Roughly what share of the endogenous coefficient's precision the scale matrices give.

        Their part is S[1, 1] times the inverse covariance's [0, 0], summed over the levels.
        """
        if not self._model.instruments:
            return 1.0
        weights = [np.linalg.inv(cov)[..., 0, 0].mean() for cov in self._kept[1:]]
        variance = self._kept.coefficients[..., self._model.slope].var()
        return float(min(variance * (weights @ self._scales[:, 1, 1]), 1))

    def school_effects(self) -> pd.DataFrame:
        """The posterior mean and SD of each school's effect on the outcome.

        Given a draw, the effect is normal about its joint empirical Bayes prediction. The
        moments of that normal are averaged over about 2,000 evenly spaced draws.
        """
        data = self._moments
        sizes, size_of = np.unique(data.sizes, return_inverse=True)
        step = max(self._kept.coefficients[..., 0].size // 2000, 1)
        values, schools, pupils = (p.reshape(-1, *p.shape[2:])[::step] for p in self._kept)
        mean, square = np.zeros((2, len(data.sizes)))
        for recipe, school, pupil in zip(data.recipe(values), schools, pupils):
            gain = (school[0] @ np.linalg.inv(school + pupil / sizes[:, None, None]))[size_of]
            effect = np.vecdot(gain, data.means[0] @ recipe.T)
            mean += effect / len(values)
            square += (effect**2 + school[0, 0] - gain @ school[0]) / len(values)
        table = {"effect": mean, "se": np.sqrt(square - mean**2), "pupils": data.sizes}
        return pd.DataFrame(table, self.design.schools)

    def summary(self) -> Summary:
        """Lay out the posterior, the priors and any reason for doubt."""
        chains, draws = self._kept.coefficients.shape[:2]
        checks, prior = self._diagnostics, self._model.prior
        facts = self._model.facts()
        facts["Sampler"] = f"{self.sampler}: {chains} x {draws:,} draws after {self.burn_in:,}"
        for level, (top, bottom) in zip(("School", "Pupil"), self._scales):
            facts[f"{level} scale"] = "[[{:.3g}, {:.3g}], [{:.3g}, {:.3g}]]".format(*top, *bottom)
        extremes = dict.fromkeys(f"{p:.2g}" for p in np.sort(self._precisions)[[0, -1]])
        facts["Coefficient priors"] = f"normal, mean 0, precision {' to '.join(extremes)}"
        table = self.draws.agg(["mean", "std"]).T.rename(columns={"std": "sd"})
        table = table.join(percentile_intervals(self.draws))
        table = table.assign(mcse=checks["mcse"], ess=checks["ess"].round().astype(int))
        table["r_hat"] = checks["r_hat"].map("{:.2f}".format)
        notes = []
        if not self.converged:
            remedy = "Take more draws" if self.sampler == "blocked" else "Use sampler='blocked'"
            notes.append(
                f"The chains have not converged: R-hat reaches {checks['r_hat'].max():.2f} and the "
                f"effective sample size falls to {checks['ess'].min():.0f}. {remedy}."
            )
        if not self._model.instruments:
            notes.append(
                f"There is no instrument, so the data do not identify the coefficient of "
                f"{prior!r}: the prior sets it, through the scale matrices, and so the school "
                "effects."
            )
        elif self.prior_share > 0.1:
            notes.append(
                f"The scale matrices supply about {self.prior_share:.0%} of the information on the "
                f"coefficient of {prior!r}. Try others, or find a stronger instrument."
            )
        title = "Posterior of the two-equation model" + (
            "" if self.converged else " (NOT CONVERGED)"
        )
        return Summary(title, facts, {"Parameters, with 95% credible intervals": table}, notes)
