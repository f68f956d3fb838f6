"""The chance that a dataset has no finite estimate, from datasets drawn for the purpose."""

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.forecast import Budget
from cdrate.cd.theory.limits import limit_of
from cdrate.families import NONEXISTENT, Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.drift import exact_table
from cdrate.inference.estimators.contract import limit_nanoseconds

FIRST_DATASETS = 40
MOST_DATASETS = 200
FEWEST_DATASETS = 10
NEGLIGIBLE_CHANCE = 1e-3
SIZE_SECONDS = 1.0  # of estimated work at one n


def chances_of_no_estimate(
    by_size: dict[int, RunSettings], sampler: Sampler, budget: Budget
) -> dict[int, float]:
    """Estimate the probability of no finite limit at each n. Sizes past the budget are left out."""
    model = sampler.model
    first = by_size[min(by_size)]
    table = exact_table(model, first.drift_kernel)
    assert table is not None
    law = (
        table.gather(sampler.law).frequencies if sampler.law else table.probabilities(sampler.theta)
    )
    possible = law[np.isfinite(table.log_carrier)]
    chances: dict[int, float] = {}
    chance = 1.0
    for n, settings in by_size.items():
        # Data that hold every class of states have all three estimates, and more data only help.
        some_state_is_missing = np.exp(-n * possible).sum()
        if chance == 0 or some_state_is_missing < NEGLIGIBLE_CHANCE:
            chances[n] = chance = 0.0
            continue
        seconds = limit_nanoseconds(model, settings.kernel, settings.m, n) * 1e-9
        affordable = int(min(SIZE_SECONDS, budget.left) / seconds)
        if affordable < FEWEST_DATASETS:
            break
        missing: list[bool] = []
        for draw in range(min(affordable, MOST_DATASETS)):
            if draw == FIRST_DATASETS and not any(missing):
                break
            dataset = sampler.draw_lumped(n, stream("existence", n, draw))
            missing.append(limit_of(settings, dataset, sampler.theta).reason == NONEXISTENT.reason)
        budget.left -= len(missing) * seconds
        chances[n] = chance = float(np.mean(missing))
    return chances
