from .augmentation import augment as augment
from .baselines.supervised import SupervisedBaseline as SupervisedBaseline
from .baselines.tfidf import TfidfBaseline as TfidfBaseline
from .code.preprocessing import PREPROCESSING_MODES as PREPROCESSING_MODES, preprocess as preprocess
from .detectors import (
    Detector as Detector,
    load_detector as load_detector,
    new_detector as new_detector,
    save_detector as save_detector,
)
from .encoders import Encoder as Encoder, load_encoder as load_encoder
from .evaluation import (
    Scorer as Scorer,
    episode_report as episode_report,
    grader_marks as grader_marks,
    highlight_report as highlight_report,
    near_copies as near_copies,
    predict_episodes as predict_episodes,
    select_episodes as select_episodes,
)
from .interface import (
    Evidence as Evidence,
    FeedbackModel as FeedbackModel,
    TrainableModel as TrainableModel,
)
from .kernel.model import KernelModel as KernelModel, KernelSettings as KernelSettings
from .kernel.passages import find_passages as find_passages
from .kernel.prior import write_prior as write_prior
from .pretraining import (
    CODE_SUFFIXES as CODE_SUFFIXES,
    Pretraining as Pretraining,
    read_code as read_code,
)
from .transformer.model import MatchingModel as MatchingModel, ProtoTransformer as ProtoTransformer
from .transformer.settings import (
    SIDES as SIDES,
    MatchingSettings as MatchingSettings,
    PublishedSettings as PublishedSettings,
    TransformerSettings as TransformerSettings,
)
