"""From logits to probabilities, without overflow."""

import numpy as np

from facereel.stages.geometry import Floats


def sigmoid(logits: Floats) -> Floats:
    chances: Floats = (np.tanh(logits / 2) + 1) / 2
    return chances


def softmax(logits: Floats) -> Floats:
    """Over the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    chances: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return chances
