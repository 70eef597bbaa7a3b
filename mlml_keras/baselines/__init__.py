"""The systems that the two papers compare with, reimplemented as scikit-learn estimators."""

from mlml_keras.baselines.matrix_completion import MC1, MCPos
from mlml_keras.baselines.mlr_gl import MLRGL
from mlml_keras.baselines.mlssm import MLSSM
from mlml_keras.baselines.per_tag import LogisticL1, OneVsAllSVM
from mlml_keras.baselines.smse2 import SMSE2
from mlml_keras.baselines.svm_perf import SVMPerf

__all__ = ["MC1", "MLRGL", "MLSSM", "SMSE2", "LogisticL1", "MCPos", "OneVsAllSVM", "SVMPerf"]
