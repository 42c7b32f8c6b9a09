from . import (
    classify as classify,
    data as data,
    feedback as feedback,
    metrics as metrics,
    nets as nets,
    ops as ops,
    plots as plots,
    protocols as protocols,
    prototransformer as prototransformer,
    recipes as recipes,
    tabular as tabular,
    testing as testing,
    text as text,
    training as training,
    uncertainty as uncertainty,
)
from ._rewriting.exchange import fast_convolutions as fast_convolutions
from .adapters import (
    from_equinox as from_equinox,
    from_linen as from_linen,
    from_nnx as from_nnx,
    to_equinox as to_equinox,
    to_nnx as to_nnx,
)
from .base import Episode as Episode, Examples as Examples, Learner as Learner, Model as Model
from .errors import InputError as InputError
from .learners.baselines import (
    class_means as class_means,
    fine_tune as fine_tune,
    linear_probe as linear_probe,
)
from .learners.building.attributes import by_attributes as by_attributes
from .learners.building.batch_norm import batch_norm as batch_norm
from .learners.building.features import Features as Features, over_features as over_features
from .learners.building.float64 import in_float64 as in_float64
from .learners.conditional_process import conditional_process as conditional_process
from .learners.implicit_maml import implicit_maml as implicit_maml
from .learners.label_gate import label_gate as label_gate
from .learners.latent_process import latent_process as latent_process
from .learners.leo import leo as leo
from .learners.maml import maml as maml
from .learners.maml_plus_plus import maml_plus_plus as maml_plus_plus
from .learners.platipus import platipus as platipus
from .learners.protonet import protonet as protonet
from .learners.reptile import reptile as reptile
from .learners.ridge import ridge as ridge
from .learners.transductive import transductive as transductive
from .learners.versa import versa as versa
from .learners.vmaml import vmaml as vmaml
from .learners.vmaml_mixture import vmaml_mixture as vmaml_mixture
from .lora import low_rank as low_rank, merge_low_rank as merge_low_rank
from .recipes import (
    METHODS as METHODS,
    Recipe as Recipe,
    register as register,
    registered as registered,
)
from .training import (
    evaluate as evaluate,
    load as load,
    save as save,
    train as train,
    train_features as train_features,
)
from .wrappers import in_chunks as in_chunks, mixed_precision as mixed_precision
