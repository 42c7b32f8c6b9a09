from .chunks import map_tasks as map_tasks
from .cores import Program as Program, compile_on_cores as compile_on_cores
from .evaluation import (
    evaluate as evaluate,
    query_score as query_score,
    sample_tasks as sample_tasks,
)
from .features import train_features as train_features
from .hosts import join_hosts as join_hosts
from .loop import train as train
from .model_file import (
    Trained as Trained,
    load as load,
    load_inputs as load_inputs,
    load_recipe as load_recipe,
    save as save,
)
from .model_inputs import ModelInputs as ModelInputs
from .step import meta_step as meta_step
from .timing import Timing as Timing, Timings as Timings, time_learner as time_learner
