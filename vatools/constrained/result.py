"""What ``va.fit`` and ``va.fit_scaled`` share: a maximised likelihood, perhaps constrained."""

from collections.abc import Mapping
from concurrent.futures import Executor

import pandas as pd

from vatools.coefficients import Coefficients
from vatools.constrained.constraints import Constraints
from vatools.constrained.parsing import ConstraintsLike
from vatools.constrained.testing import ConstrainedTest, Refit, Simulate, constrained_test
from vatools.display import Summary
from vatools.simulation import Seed


class LikelihoodFit(Coefficients):
    """A result whose ``estimates`` hold one replicate's beta, beta_cov, llf and boundary."""

    constraints: Constraints

    @property
    def llf(self) -> float:
        """The maximised log-likelihood; the restricted one under REML."""
        return float(self.estimates.llf[0])

    @property
    def n_parameters(self) -> int:
        """The number of free coefficients and variance parameters."""
        raise NotImplementedError

    @property
    def aic(self) -> float:
        """Akaike's information criterion, -2 llf + 2 n_parameters."""
        return 2 * (self.n_parameters - self.llf)

    @property
    def boundary(self) -> bool:
        """Whether the random effects have a zero variance or a perfect correlation."""
        return bool(self.estimates.boundary[0])

    def test(
        self,
        *,
        null: ConstraintsLike = None,
        alpha: float = 0.05,
        bootstrap: int = 0,
        seed: Seed = None,
        executor: Executor | None = None,
    ) -> ConstrainedTest:
        """Test the constraints at equality against the constraints, by maximum likelihood.

        ``null`` adds equalities to the null hypothesis, and ``bootstrap`` is a number of
        replicates for a parametric bootstrap p-value.
        """
        return constrained_test(
            self.constraints,
            *self._refits(),
            scores=self.nobs,
            null=null,
            alpha=alpha,
            bootstrap=bootstrap,
            seed=seed,
            executor=executor,
        )

    def _refits(self) -> tuple[Refit, Simulate]:
        raise NotImplementedError

    def _summary(self, title: str, tables: Mapping[str, pd.DataFrame], notes: list[str]) -> Summary:
        facts = self.design.facts() | {"Log-likelihood": f"{self.llf:.2f} (AIC {self.aic:.2f})"}
        if len(self.constraints):
            facts["Constraints"] = str(self.constraints)
        if binding := self.constraints.binding(self.estimates.beta[0], self.estimates.beta_cov[0]):
            notes.append(
                f"The estimates stop at the edge of {', '.join(binding)}. Standard errors and "
                "p-values take no account of that: use .test()."
            )
        return Summary(title, facts, tables, notes)
