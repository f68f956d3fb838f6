"""The estimators that a study can name."""

from cdrate.experiments.estimators.rivals.contract import Estimator
from cdrate.experiments.estimators.rivals.contrastive_divergence import ContrastiveDivergence
from cdrate.experiments.estimators.rivals.likelihood import MaximumLikelihood
from cdrate.experiments.estimators.rivals.noise_contrastive import NoiseContrastive
from cdrate.experiments.estimators.rivals.score_matching import ScoreMatching
from cdrate.experiments.estimators.rivals.site_losses import (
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
