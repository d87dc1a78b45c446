"""What ``va.fit`` and ``va.fit_iv`` share: variances at two levels, and school effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from vatools.coefficients import square
from vatools.design import Design
from vatools.errors import DataError
from vatools.multilevel.effects import predict_effects
from vatools.multilevel.estimation import Estimates
from vatools.multilevel.statistics import Statistics
from vatools.multilevel.variances import derive


@dataclass(frozen=True, repr=False, eq=False)
class TwoLevels:
    """What went into one run of IGLS, and what came out."""

    design: Design
    statistics: Statistics
    estimates: Estimates

    @property
    def school_cov(self) -> pd.DataFrame:
        """The covariance matrix of a school's effects, Sigma_u."""
        return square(self.estimates.school_cov[0], self.design.effects)

    @property
    def pupil_cov(self) -> pd.DataFrame:
        """The covariance matrix of a pupil's residuals, Sigma_e; zero across cohorts."""
        return square(self.estimates.pupil_cov[0], [e.name for e in self.design.equations])

    @property
    def icc(self) -> float | pd.Series:
        """The intraclass correlation, sigma_u² / (sigma_u² + sigma_e²), of each equation.

        With random slopes, it is the value for a pupil whose slope covariates are zero.
        """
        names = [equation.name for equation in self.design.equations]
        values = derive(self.design, self.estimates.school_cov, self.estimates.pupil_cov)
        found = pd.Series({name: values.get(f"ICC({name})", [np.nan])[0] for name in names})
        return found if len(names) > 1 else float(found.iloc[0])

    def school_effects(self, kind: str = "eb") -> pd.DataFrame:
        """Each school's ``effect``, its ``se``, ``pupils`` and ``reliability``, by its label.

        Parameters
        ----------
        kind
            ``"ml"``: from the school's own pupils alone; for a random intercept, its mean
            total residual. NaN where they cannot give it. ``"eb"``: that estimate shrunk
            by its reliability (Leckie's Equations 2 and 4). ``"reflated"``: the EB
            predictions stretched until their mean cross-product is ``school_cov``.

        Notes
        -----
        ``se`` is the root mean squared distance from the true effect, with the model's
        parameters taken as known. With several effects the columns have a second level,
        so ``effects["effect"]`` has one column for each.
        """
        design = self.design
        if not design.effects:
            raise DataError("This model has no school effects. Add a term such as (1 | school).")
        effect, se, reliability = predict_effects(self.statistics, self.estimates, kind)
        pupils = design.sizes[self.statistics.basis.effect_equation].T
        parts = {"effect": effect[0], "se": se[0], "pupils": pupils, "reliability": reliability[0]}
        frames = {
            k: pd.DataFrame(v, design.schools.copy(), design.effects) for k, v in parts.items()
        }
        table = pd.concat(frames, axis=1)
        return table if len(design.effects) > 1 else table.droplevel(1, axis=1)
