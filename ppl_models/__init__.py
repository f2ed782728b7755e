"""Probabilistic models of text, each as a NumPyro program, a Gibbs sampler and an EM routine."""

from inference.contracts import EM, Routines, Sampler
from ppl_models import datasets
from ppl_models.checking.calibration import geweke, sbc
from ppl_models.checking.check import check
from ppl_models.checking.posteriors import agreement
from ppl_models.classifier import LabeledKFold, SemiSupervisedNB
from ppl_models.data import Corpus, read_corpus
from ppl_models.distributions import CategoricalGiven
from ppl_models.errors import InputError, ModelWarning
from ppl_models.models.base import Model
from ppl_models.models.ctm import CTM
from ppl_models.models.loading import load
from ppl_models.models.mixture import MultinomialMixture
from ppl_models.models.nctm import NCTM
from ppl_models.models.subtopic import SubtopicMixture
from ppl_models.models.topic_base import log_likelihood, topic_shares
from ppl_models.schema import Permutable, Schema, Variable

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
    "load",
    "log_likelihood",
    "read_corpus",
    "sbc",
    "topic_shares",
]
