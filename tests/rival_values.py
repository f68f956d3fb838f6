"""Limit laws from an independent enumeration: the trace of each covariance, and any target."""

LATTICE = {"family": "ising", "rows": 3, "cols": 3, "theta": [0.1, 0.4]}
SQUARE = {"family": "ising", "rows": 2, "cols": 2}
WRONG_LAW = {"probabilities": [(k + 1) ** 2 * (4 if k in (0, 6) else 1) for k in range(16)]}
ESTIMATORS = {
    "mle": {"kind": "mle"},
    "pl": {"kind": "pseudo-likelihood"},
    "rm": {"kind": "ratio-matching"},
    "mpf": {"kind": "probability-flow"},
    "cd1": {"kind": "cd", "m": 1},
    "cd4": {"kind": "cd", "m": 4},
    "nce1": {"kind": "nce", "noise_ratio": 1},
    "nce10": {"kind": "nce", "noise_ratio": 10},
}
ON_THE_LATTICE = {
    "mle": 0.116892,
    "pl": 0.172544,
    "rm": 0.207816,
    "mpf": 0.186606,
    "cd1": 0.172544,
    "cd4": 0.148535,
    "nce1": 0.606524,
    "nce10": 0.225048,
}
ONE_PASS_BY_M = {1: 5.006398, 4: 1.388171}
UNDER_THE_WRONG_LAW = {
    "mle": ([0.421172, -0.145926], 0.830049),
    "pl": ([0.420542, -0.145021], 0.814158),
    "rm": ([0.414444, -0.139402], 0.759215),
    "mpf": ([0.423733, -0.148213], 0.851898),
    "cd4": ([0.421025, -0.145705], 0.823627),
}
