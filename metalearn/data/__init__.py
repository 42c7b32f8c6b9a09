"""Data sets, and samplers of episodes.

A sampler is a pure function `key -> Episode` for one task, and also a pytree of its data. Pass it
to a jitted function as an argument, and `vmap` it over keys for a batch.
"""

from metalearn._io.cache import cache_root
from metalearn._io.checksums import checksum
from metalearn.data.attributes.episodes import AmbiguousTask, ambiguous_tasks, attribute_episodes
from metalearn.data.attributes.faces import draw_faces
from metalearn.data.attributes.sets import AttributeSet, hold_out, read_attribute_set
from metalearn.data.classes.benchmarks import BENCHMARKS, Benchmark, read_benchmark
from metalearn.data.classes.sets import ClassSet, class_set_episodes, read_class_set, with_rotations
from metalearn.data.classes.varied import varied_episodes
from metalearn.data.images.features import cached_features
from metalearn.data.images.loading import LoadedImages, load_images
from metalearn.data.regression.functions import (
    FAMILIES,
    RegressionTasks,
    function_episodes,
    read_regression_tasks,
    regression_tasks,
)
from metalearn.data.regression.tables import function_table, oscillator_episodes, oscillator_table
from metalearn.data.rubrics.courses import generate_course
from metalearn.data.rubrics.episodes import draw_task, rubric_episodes, with_episodes
from metalearn.data.rubrics.files import RUBRIC_SPLITS, read_rubric_set, write_rubric_set
from metalearn.data.rubrics.records import (
    Option,
    Question,
    RubricEpisode,
    RubricSet,
    RubricTask,
    Submission,
)
from metalearn.data.sampling.arrays import class_episodes, task_episodes, with_pile
from metalearn.data.sampling.augmentation import (
    with_crops,
    with_flips,
    with_jitter,
    with_shifts,
    with_warps,
)
from metalearn.data.sampling.batches import known_columns, labelled_batches

__all__ = [
    "BENCHMARKS",
    "FAMILIES",
    "RUBRIC_SPLITS",
    "AmbiguousTask",
    "AttributeSet",
    "Benchmark",
    "ClassSet",
    "LoadedImages",
    "Option",
    "Question",
    "RegressionTasks",
    "RubricEpisode",
    "RubricSet",
    "RubricTask",
    "Submission",
    "ambiguous_tasks",
    "attribute_episodes",
    "cache_root",
    "cached_features",
    "checksum",
    "class_episodes",
    "class_set_episodes",
    "draw_faces",
    "draw_task",
    "function_episodes",
    "function_table",
    "generate_course",
    "hold_out",
    "known_columns",
    "labelled_batches",
    "load_images",
    "oscillator_episodes",
    "oscillator_table",
    "read_attribute_set",
    "read_benchmark",
    "read_class_set",
    "read_regression_tasks",
    "read_rubric_set",
    "regression_tasks",
    "rubric_episodes",
    "task_episodes",
    "varied_episodes",
    "with_crops",
    "with_episodes",
    "with_flips",
    "with_jitter",
    "with_pile",
    "with_rotations",
    "with_shifts",
    "with_warps",
    "write_rubric_set",
]
