"""Every built-in estimator, CD among them, and the reading of an entry of [estimators]."""

from pathlib import Path

from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.cd.own_method import PublicModel, parse_method
from cdrate.families import FamilyModel
from cdrate.inference.estimators.contract import Estimator
from cdrate.inference.estimators.likelihood import MaximumLikelihood
from cdrate.inference.estimators.noise_contrastive import NoiseContrastive
from cdrate.inference.estimators.own_equation import OwnEquation
from cdrate.inference.estimators.score_matching import ScoreMatching
from cdrate.inference.estimators.site_losses import ProbabilityFlow, PseudoLikelihood, RatioMatching
from cdrate.inputs.settings import Tables, under
from cdrate.inputs.settings.section import parse_tagged
from cdrate.inputs.settings.values import as_table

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


def parse_estimator(
    given: object, model: FamilyModel, folder: Path, public_model: PublicModel
) -> Estimator:
    """Read a kind's name or table."""
    entries: Tables = {"kind": given} if isinstance(given, str) else as_table(given)
    if entries.get("kind") == OwnEquation.kind:
        return OwnEquation.read(entries, model, folder)
    if entries.get("kind") == ContrastiveDivergence.kind and "method" in entries:
        with under("method"):
            entries["method"] = parse_method(entries["method"], folder, public_model)
    return parse_tagged(
        entries, "kind", ESTIMATORS | {OwnEquation.kind: OwnEquation}, 'kind = "mle"'
    ).checked(model, folder)
