"""Charts of an evaluation."""

import numpy as np
from matplotlib.figure import Figure

from facereel.jobs.evaluate.recognition import Similarities

CURVE_POINTS = 400


def roc_plot(result: Similarities) -> Figure:
    worst_first, same = np.sort(result.different)[::-1], np.sort(result.same)
    accepted = np.unique(np.geomspace(1, len(worst_first), CURVE_POINTS).astype(int))
    missed = same.searchsorted(worst_first[accepted - 1]) / len(same)
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="False-accept rate", ylabel="True-accept rate")
    axes.step(accepted / len(worst_first), 1 - missed, where="post")
    axes.grid()
    return figure


def angle_plot(result: Similarities) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xlabel="Angle between embeddings (degrees)", ylabel="Density")
    for label, cosines in (("One person", result.same), ("Two people", result.different)):
        angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
        axes.hist(angles, 120, (0, 120), density=True, alpha=0.6, label=label)
    axes.legend()
    return figure
