"""The estimators that a study can name."""

from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.inference.estimators.contract import Estimator
from cdrate.inference.estimators.likelihood import MaximumLikelihood
from cdrate.inference.estimators.noise_contrastive import NoiseContrastive
from cdrate.inference.estimators.score_matching import ScoreMatching
from cdrate.inference.estimators.site_losses import (
    ProbabilityFlow,
    PseudoLikelihood,
    RatioMatching,
)

ESTIMATORS: dict[str, type[Estimator]] = {
    estimator.kind: estimator
    for estimator in (
        MaximumLikelihood,
        PseudoLikelihood,
        RatioMatching,
        ProbabilityFlow,
        NoiseContrastive,
        ScoreMatching,
        ContrastiveDivergence,
    )
}
