from . import datasets
from .caching import keep_compiled
from .checking.calibration import geweke, sbc
from .checking.check import check
from .checking.posteriors import agreement
from .classifier import LabeledKFold, SemiSupervisedNB
from .contracts import EM, Routines, Sampler
from .data import Corpus, read_corpus
from .distributions import CategoricalGiven
from .errors import InputError, ModelWarning
from .models.base import Model
from .models.ctm import CTM
from .models.loading import load
from .models.mixture import MultinomialMixture
from .models.nctm import NCTM
from .models.subtopic import SubtopicMixture
from .models.topic_base import log_likelihood, topic_shares
from .schema import Permutable, Schema, Variable

__all__ = [
    "CTM",
    "EM",
    "NCTM",
    "CategoricalGiven",
    "Corpus",
    "InputError",
    "LabeledKFold",
    "Model",
    "ModelWarning",
    "MultinomialMixture",
    "Permutable",
    "Routines",
    "Sampler",
    "Schema",
    "SemiSupervisedNB",
    "SubtopicMixture",
    "Variable",
    "agreement",
    "check",
    "datasets",
    "geweke",
    "keep_compiled",
    "load",
    "log_likelihood",
    "read_corpus",
    "sbc",
    "topic_shares",
]
