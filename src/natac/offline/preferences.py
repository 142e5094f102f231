"""How much a fitted policy wants each action, which limits and trees both go by."""

import numpy as np

from natac.episodes import Rows
from natac.policies.features.base import Heads, Linear
from natac.policies.linear_softmax import LinearSoftmax

SHARPNESS = 10.0


def preferences(heads: Heads) -> Linear:
    """The policy's logits, with their move away from the logger's made several times longer."""
    return Linear(
        *(
            old + SHARPNESS * (new - old)
            for old, new in zip(heads.logger, heads.learned, strict=True)
        )
    )


def open_actions(model: LinearSoftmax, rows: Rows) -> np.ndarray:
    """(rows, actions): those that the log allows, less the amounts that the model keeps out of."""
    flat = Linear(*map(np.zeros_like, model.heads.learned))
    return model._replace(heads=model.heads._replace(learned=flat))(rows.states, rows.allowed) > 0
