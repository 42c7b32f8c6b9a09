"""Data sets, and samplers of episodes.

A sampler is a pure function `key -> Episode` for one task, and also a pytree of its data. Pass it
to a jitted function as an argument, and `vmap` it over keys for a batch.
"""

from metalearn.data.array_episodes import class_episodes, task_episodes
from metalearn.data.attribute_episodes import AmbiguousTask, ambiguous_tasks, attribute_episodes
from metalearn.data.attribute_sets import AttributeSet, read_attribute_set
from metalearn.data.augmentation import with_flips, with_shifts
from metalearn.data.class_sets import ClassSet, class_set_episodes, read_class_set
from metalearn.data.courses import generate_course
from metalearn.data.faces import draw_faces
from metalearn.data.functions import (
    FAMILIES,
    RegressionTasks,
    function_episodes,
    read_regression_tasks,
    regression_tasks,
)
from metalearn.data.rubric_episodes import draw_task, rubric_episodes, with_episodes
from metalearn.data.rubric_files import RUBRIC_SPLITS, read_rubric_set, write_rubric_set
from metalearn.data.rubrics import (
    Option,
    Question,
    RubricEpisode,
    RubricSet,
    RubricTask,
    Submission,
)

__all__ = [
    "FAMILIES",
    "RUBRIC_SPLITS",
    "AmbiguousTask",
    "AttributeSet",
    "ClassSet",
    "Option",
    "Question",
    "RegressionTasks",
    "RubricEpisode",
    "RubricSet",
    "RubricTask",
    "Submission",
    "ambiguous_tasks",
    "attribute_episodes",
    "class_episodes",
    "class_set_episodes",
    "draw_faces",
    "draw_task",
    "function_episodes",
    "generate_course",
    "read_attribute_set",
    "read_class_set",
    "read_regression_tasks",
    "read_rubric_set",
    "regression_tasks",
    "rubric_episodes",
    "task_episodes",
    "with_episodes",
    "with_flips",
    "with_shifts",
    "write_rubric_set",
]
