"""The result of comparing many pairs, and its charts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from facereel.stages.geometry import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_POINTS = 400


@dataclass(frozen=True, eq=False)
class Similarities:
    """The cosines of pairs of one person and of two, and the figures drawn from them."""

    same: Floats
    different: Floats
    figures: dict[str, float]

    def roc_plot(self) -> "Figure":
        worst_first, same = np.sort(self.different)[::-1], np.sort(self.same)
        accepted = np.unique(np.geomspace(1, len(worst_first), CURVE_POINTS).astype(int))
        missed = same.searchsorted(worst_first[accepted - 1]) / len(same)
        figure = _figure()
        axes = figure.add_subplot(
            xscale="log", xlabel="False-accept rate", ylabel="True-accept rate"
        )
        axes.step(accepted / len(worst_first), 1 - missed, where="post")
        axes.grid()
        return figure

    def angle_plot(self) -> "Figure":
        figure = _figure()
        axes = figure.add_subplot(xlabel="Angle between embeddings (degrees)", ylabel="Density")
        for label, cosines in (("One person", self.same), ("Two people", self.different)):
            angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
            axes.hist(angles, bins=120, range=(0, 120), density=True, alpha=0.6, label=label)
        axes.legend()
        return figure


def _figure() -> "Figure":
    from matplotlib.figure import Figure  # Here, since it takes half a second.

    return Figure(layout="constrained")
