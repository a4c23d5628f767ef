"""Charts of a fit. `plot` saves them all; the others each return a `Figure` for `save`."""

from linbench.model.plots.fit_charts import (
    cost_curve,
    descent,
    fitted_lines,
    heat_map,
    plot,
    residuals,
)
from linbench.model.plots.saving import save

__all__ = ["cost_curve", "descent", "fitted_lines", "heat_map", "plot", "residuals", "save"]
