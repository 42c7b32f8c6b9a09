"""The classes' names as further examples, where the examples bear them out."""

import numpy as np

from metalearn.classify.scaling import fit_scaling

_BORNE_OUT = 0.3
"""How far the names alone must get, from chance to all of the examples right."""


def name_examples(names: np.ndarray, x: np.ndarray, members: np.ndarray) -> np.ndarray:
    """An example [classes, features] of each class, or no rows if the names say too little.

    Names differ from texts in ways that tell no class from another, so their mean is moved to the
    examples'.

    Args:
        names: [classes, features].
        x: The examples [n, features].
        members: [n, classes] bool, which classes each has.
    """
    weights = members / members.sum(0)
    moved = names - names.mean(0) + (weights.T @ x).mean(0)
    scale = fit_scaling(x)._replace(mean=moved.mean(0))
    directions = scale(moved)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-30)
    right = members[np.arange(len(x)), (scale(x) @ directions.T).argmax(1)]
    accuracy, chance = (right @ weights).mean(), (members.mean(1) @ weights).mean()
    return moved if accuracy - chance > _BORNE_OUT * (1 - chance) else moved[:0]
