"""Small studies drawn at random, with their verdicts and limits judged by brute force."""

import collections
import os

import numpy as np

import cdrate
from builders import experiment_of
from numeric_verdict import verdict
from oracle import Oracle

STUDIES = int(os.environ.get("SWEEP_STUDIES", 240))
SEEDS = 12
RATES = ("faster-than-bound", "slower-than-bound", "matches-bound", "not-a-power-law")
# Without limits the product can only estimate the ratio that the oracle knows. Within this factor of
# the threshold, either verdict is fair.
WEAK_MARGIN = 2


def scaled_chain(scales, offset):
    def phi(x):
        return scales * np.array([x.sum(), (x[:-1] * x[1:]).sum()]) + offset * scales

    return cdrate.Family(3, [-1, 0, 1], phi, carrier=lambda x: 1.0 + (x[0] == 0))


def draw_model(rng):
    """With the size of each parameter."""
    built_in = [
        ({"family": "fvbm", "p": 2}, 3),
        ({"family": "fvbm", "p": 3}, 6),
        ({"family": "ising", "rows": 2, "cols": 2}, 2),
        ({"family": "potts", "rows": 1, "cols": 3}, 2),
        ({"family": "ergm", "nodes": 4}, 2),
    ]
    if rng.random() < 0.6:
        model, dimension = built_in[rng.integers(len(built_in))]
        return model, np.ones(dimension)
    scales = 10.0 ** rng.integers(-5, 6, size=2)
    if rng.random() < 0.5:
        scales[:] = scales[0]
    return {"family": scaled_chain(scales, rng.choice([0, 0, 1000]))}, 1 / scales


def draw_study(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    model, sizes = draw_model(rng)
    theta = rng.normal(0, pick(0.3, 0.7), len(sizes)) * sizes
    step = sizes.min() ** 2
    schedules = [
        {"eta0": step},
        {"eta0": 100 * step, "offset": 50},
        {"eta0": 3 * step, "power": 0.6},
        {"eta0": pick(0.3, 30) * step, "power": 0},
        {"eta0": 5 * step, "power": 2},
    ]
    if sizes.max() < 1e4 * sizes.min():
        schedules += [{"auto": True}] * 5
    cd = {
        "method": pick("cd", "cd", "cd", "persistent", "minibatch", "online", "exact"),
        "kernel": pick("gibbs-random", "gibbs-sweep", "metropolis"),
        "init": pick("zeros", "zeros", "truth", "mle"),
        "averaging": pick("weighted", "uniform"),
        "steps": pick(300, 1500),
        "burn_in_fraction": pick(0, 0.5, 0.5),
        "limits": bool(rng.random() < 0.75),
    }
    if cd["method"] in ("minibatch", "online"):
        cd["batch"] = 20
    boundary = pick("none", "none", "project", "freeze")
    if boundary != "none":
        cd |= {"boundary": boundary, "radius": float(np.linalg.norm(theta) * pick(1.05, 1.5, 4))}
    largest = 5 if cd["method"] == "online" else 8
    return {
        "model": model | {"theta": theta},
        "grid": {"n": np.geomspace(20, 10**largest, 4).round(), "m": pick(1, 2, 5), "seeds": SEEDS},
        "schedules": {"only": pick(*schedules)},
        "cd": cd,
    }


def oracle_of(design, tables):
    table, cd = design.model.tables.states, tables["cd"]
    return Oracle(
        table.levels, table.phi, table.log_carrier, cd["kernel"], tables["grid"]["m"], cd["method"]
    )


def exact_limits(design, tables, ds):
    """(n, seed, param): NaN where the oracle finds none."""
    model, cd = design.model, tables["cd"]
    oracle = oracle_of(design, tables)
    truth = tables["model"]["theta"]
    limits = np.full(ds.theta_bar.shape, np.nan)
    for at in np.ndindex(limits.shape[:2]):
        weights = design.population.draw("theta", int(ds.n[at[0]]), at[1]).frequencies
        starts = [truth, ds.theta_last.values[at], ds.theta_limit.values[at], 0.1 * truth]
        starts = [start for start in starts if np.isfinite(start).all() and start.any()]
        with np.errstate(all="ignore"):
            limit = oracle.stable_root(weights, starts)
            outside = limit is None or model.norm_weights @ limit**2 > cd.get("radius", np.inf) ** 2
            if outside and cd.get("boundary") == "project":
                limit = oracle.projected_limit(weights, model.norm_weights, cd["radius"], starts)
        if limit is not None:
            limits[at] = limit
    return limits, oracle


def left_to_do(ds, limits, truth):
    """The median gap to the limit over the limit's median error, at each n that has limits."""
    gaps = np.nan_to_num(
        np.linalg.norm(ds.theta_bar.values - limits, axis=2), nan=np.inf, posinf=np.inf
    )
    errors = np.nan_to_num(np.linalg.norm(limits - truth, axis=2), nan=np.inf)
    scale = np.median(errors, axis=1)
    return np.median(gaps, axis=1)[np.isfinite(scale)] / scale[np.isfinite(scale)]


def left_of_one_pass(ds, truth):
    """The bias at the largest n over the scatter there, on the same scale: a quarter is the threshold."""
    errors = ds.theta_bar.values[-1] - truth
    scatter = np.sqrt(errors.var(axis=0, ddof=1).sum())
    return np.linalg.norm(errors.mean(axis=0)) / max(scatter, 1e-300) / 4


def faults_of(tables, ds, tally):
    design = experiment_of(cdrate.Study(**tables)).design
    truth = tables["model"]["theta"]
    found = cdrate.fit_rate(ds, "delta").iloc[0]
    tally[found["verdict"]] += 1
    one_pass = tables["cd"]["method"] == "online"
    margin = 1 if tables["cd"]["limits"] and not one_pass else WEAK_MARGIN
    is_steady = False
    if one_pass:
        run = design.settings({axis.name: axis.labels[-1] for axis in design.axes})
        etas = run.schedule.rates(np.arange(1.0, run.steps + 1))
        ratio = max(left_of_one_pass(ds, truth), oracle_of(design, tables).remembered(truth, etas))
    else:
        limits, oracle = exact_limits(design, tables, ds)
        shares = left_to_do(ds, limits, truth)
        ratio = shares.max()
        # Noise that falls like the sampling error keeps its share, and leaves the rate. The share of
        # anything that does not fall grows thirteenfold from one n to the next.
        is_steady = ratio < 1 and ratio < 4 * shares.min()
        exists = np.isfinite(limits).all(axis=2)
        tally["infinite limits"] += int(np.isinf(ds.delta_limit).sum())
        tally["undetermined limits"] += int((ds.limit_status == 3).sum())
        if (np.isinf(ds.delta_limit.values) & exists).any():
            yield "wrong +inf"
        off = np.abs(ds.theta_limit.values - limits) * oracle.units
        if (off > 1e-5).any():
            yield "wrong limit"
    if found["verdict"] in RATES and ratio > 0.25 * margin and not is_steady:
        yield "false all-clear"
    # A run that starts at its limit and never takes a step is stuck, however small its gap.
    never_moved = (ds.freezes.median("seed") == tables["cd"]["steps"]).all()
    if found["verdict"] == "not-converged" and ratio < 0.25 / margin and not never_moved:
        yield "wrong verdict"
    # Converged runs of a consistent estimator have the rate n^(-1/2). One pass need not.
    if found["verdict"] in ("slower-than-bound", "matches-bound") and not one_pass:
        yield "wrong verdict"
    is_marginal = (found["verdict"] == "not-converged") != (ratio > 0.25)
    tally["across the threshold, within the margin"] += margin > 1 and is_marginal


def test_random_studies_get_no_wrong_answer(tmp_path, client):
    faults = collections.Counter()
    tally = collections.Counter()
    for number in range(int(os.environ.get("SWEEP_FROM", 0)), STUDIES):
        tables = draw_study(np.random.default_rng([2016, number]))
        ds = cdrate.run(cdrate.Study(**tables), tmp_path / f"{number}.zarr", client, progress=False)
        assert (ds.status < 3).all(), (number, set(ds.reason.values.ravel()))
        for fault in faults_of(tables, ds.isel(schedule=0, m=0), tally):
            print(f"\nstudy {number}: {fault}", flush=True)
            faults[fault] += 1
    print(f"\n{STUDIES} studies: {dict(tally)}")
    for fault in ("wrong verdict", "wrong +inf", "wrong limit", "false all-clear"):
        verdict(f"studies with a {fault}", faults[fault], 0, 0)
