"""Ahammed and Bhattacharya's scaled mixed model.

``model`` holds ``va.fit_scaled``. As in ``multilevel``, it reduces the data to ``statistics``,
``estimation`` climbs their ``likelihood``, and ``result`` labels the maximum.
"""

from vatools.scaled.model import fit_scaled
from vatools.scaled.result import ScaledFit

__all__ = ["ScaledFit", "fit_scaled"]
