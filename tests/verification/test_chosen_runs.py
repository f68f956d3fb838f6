"""A model and its sizes are a whole study: the runs that cdrate chooses converge, and are not much too long."""

import warnings

import numpy as np
import pytest

import cdrate
from numeric_verdict import verdict

STUDIES = 200
LARGE = [10**3, 10**5, 10**7]
SMALL = [100, 400, 1600]  # where a step moves each datum


def random_study(number):
    """The strength runs from easy to cold. For a lattice, 0.44 is the critical coupling."""
    rng = np.random.default_rng(number)
    strength = rng.uniform(0.05, 1)
    draws = {"seed": number, "scale": strength}
    side = {"rows": int(rng.integers(2, 4)), "cols": int(rng.integers(2, 4))}
    field = rng.uniform(-0.2, 0.2)
    coupling = 0.8 * strength
    discrete = [
        {
            "family": "fvbm",
            "p": int(rng.integers(2, 5)),
            "theta": draws | {"scale": 1.5 * strength},
        },
        {"family": "ising", **side, "theta": [field, coupling]},
        {"family": "ising", "side": 3, "periodic": True, "theta": [field, 0.6 * strength]},
        {"family": "spins", "p": int(rng.integers(2, 5)), "theta": draws | {"scale": coupling}},
        {
            "family": "potts",
            "side": 2,
            "q": int(rng.integers(3, 5)),
            "theta": [field, 2 * strength],
        },
        {"family": "ergm", "nodes": int(rng.integers(4, 6)), "theta": [-strength, coupling]},
    ]
    others = [
        {"family": "gaussian", "rho": 0.95 * strength, "theta": draws},
        {"family": "precision", "p": 2, "theta": [1.0, coupling, 1.0]},
        {"family": "polynomial", "degree": 2, "theta": [field, -2 * strength]},
        {"family": "ising", "side": 5, "theta": [field, 0.5 * strength]},
        {"family": "rbm", "visible": 5, "hidden": 1, "theta": draws | {"scale": 1 + strength}},
    ]
    if number % 10:
        return {"model": discrete[rng.integers(len(discrete))], "grid": {"n": LARGE}}
    model = others[number // 10 % len(others)]
    return {"model": model, "grid": {"n": LARGE if model["family"] == "rbm" else SMALL}}


def is_short_with_a_third(tables, n, steps, folder):
    """Whether a third of the steps leave over a quarter of the sampling error; None without limits."""
    shorter = tables | {"grid": {"n": n, "seeds": 40}, "cd": {"steps": max(steps // 3, 1)}}
    ds = cdrate.run(cdrate.Study(**shorter), folder, workers=0, progress=False, overwrite=True)
    gaps = np.sqrt(((ds.theta_bar - ds.theta_limit) ** 2).sum("param", skipna=False))
    ratio = float(gaps.median() / ds.delta_limit.median())
    return ratio > 0.25 if np.isfinite(ratio) else None


def outcome(number, folder):
    """Return the verdict or "refused", and whether a third of the steps would not do at one n."""
    tables = random_study(number)
    study = cdrate.Study(**tables)
    try:
        (group,) = cdrate.theory(study)["groups"]
    except cdrate.InputError as error:
        print(number, tables["model"], error)
        return "refused", None
    ds = cdrate.run(study, folder / "whole", workers=0, progress=False, overwrite=True)
    fit = cdrate.fit_rate(ds, "delta").iloc[0]
    if fit["verdict"] != "faster-than-bound":
        print(number, tables["model"], fit["verdict"], fit["note"])
    entry = group["by_n"][number % 3]
    return fit["verdict"], is_short_with_a_third(
        tables, entry["n"], entry["steps"], folder / "third"
    )


@pytest.mark.filterwarnings("ignore::cdrate.CdrateWarning")
def test_random_studies_converge_or_are_refused_and_are_not_much_too_long(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        verdicts, thirds = zip(
            *(outcome(number, tmp_path) for number in range(STUDIES)), strict=True
        )
    verdicts = np.array(verdicts)
    is_short = [each for each in thirds if each is not None]
    wrong = np.isin(verdicts, ["slower-than-bound", "matches-bound", "not-a-power-law"])
    verdict("converged or refused", np.mean(verdicts != "not-converged"), 0.95, 1)
    verdict("refused", np.mean(verdicts == "refused"), 0, 0.1)
    verdict("wrong verdicts", wrong.sum(), 0, 0)
    verdict("runs for which a third of the steps would not do", np.mean(is_short), 0.5, 1)
