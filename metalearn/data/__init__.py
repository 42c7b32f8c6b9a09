"""Data sets, and samplers of episodes.

A sampler is a pure function `key -> Episode` for one task, and also a pytree of its data. Pass it
to a jitted function as an argument, and `vmap` it over keys for a batch.
"""

from metalearn.data.array_episodes import class_episodes, task_episodes
from metalearn.data.attribute_episodes import AmbiguousTask, ambiguous_tasks, attribute_episodes
from metalearn.data.attribute_sets import AttributeSet, read_attribute_set
from metalearn.data.augmentation import with_flips
from metalearn.data.class_sets import ClassSet, class_set_episodes, read_class_set
from metalearn.data.faces import draw_faces
from metalearn.data.functions import (
    FAMILIES,
    RegressionTasks,
    function_episodes,
    read_regression_tasks,
    regression_tasks,
)

__all__ = [
    "FAMILIES",
    "AmbiguousTask",
    "AttributeSet",
    "ClassSet",
    "RegressionTasks",
    "ambiguous_tasks",
    "attribute_episodes",
    "class_episodes",
    "class_set_episodes",
    "draw_faces",
    "function_episodes",
    "read_attribute_set",
    "read_class_set",
    "read_regression_tasks",
    "regression_tasks",
    "task_episodes",
    "with_flips",
]
