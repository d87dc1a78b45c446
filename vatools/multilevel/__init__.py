"""The one engine behind single, joint, by-cohort and random-slope models.

``model`` holds ``va.fit``. It reduces a design to ``statistics``, ``estimation`` climbs their
``likelihood``, and ``result`` labels the maximum. Everything between the design and the result
has a leading axis of replicates, so a simulation study runs the code of a single fit.
"""

from vatools.multilevel.comparison import compare
from vatools.multilevel.effects import predict_effects
from vatools.multilevel.estimation import Estimates, estimate
from vatools.multilevel.model import fit
from vatools.multilevel.result import Fit
from vatools.multilevel.statistics import Statistics, summarise
from vatools.multilevel.variances import variance_intervals

__all__ = [
    "Estimates",
    "Fit",
    "Statistics",
    "compare",
    "estimate",
    "fit",
    "predict_effects",
    "summarise",
    "variance_intervals",
]
