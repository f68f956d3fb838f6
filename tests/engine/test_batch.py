"""What a worker makes of a batch: seeds computed together, and results that do not fit."""

import numpy as np
import pytest

import cdrate
from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.store.layout import FAILED, OK, PENDING, Axis, Layout, Variable
from toy import Toy, cheap, compute_batch, run_experiment


class Answers(Experiment):
    """Seed 1 returns what it is told to, and the others something right."""

    layout = Layout(
        "answers",
        1,
        {},
        (Axis("seed", "seed", range(3)),),
        (Axis("side", "side", ["left", "right"]),),
        (Variable("pair", "two numbers", ("side",)), Variable("count", "a count", dtype="int8")),
    )

    def __init__(self, odd_one):
        self.odd_one = odd_one

    def cost(self, point):
        return 1e-6

    def compute(self, point, earlier=None):
        return self.odd_one if point["seed"] == 1 else Outcome({"pair": [1, 2.5], "count": 3.0})


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Outcome({"pair": [1, 2, 3]}), "pair has shape (3,), and must have shape (2,)"),
        (Outcome({"count": 1, "pair": 1.0}), "pair has shape ()"),  # NumPy would broadcast it
        (Outcome({"pair": [1, [2, 3]]}), "pair is ragged"),
        (Outcome({"pair": ["1", "2"]}), "cannot be stored as float64"),
        (Outcome({"pair": [1j, 2]}), "cannot be stored as float64"),
        (Outcome({"count": 2.5}), "count is 2.5, which cannot be stored as int8"),
        (Outcome({"count": 300}), "count is 300"),
        (Outcome({"count": None}), "count is None"),
        (Outcome({"pear": 1}), "pear is not a variable"),
        (Outcome({}, PENDING), "returned the status 0"),
        (Outcome({}, np.array([1, 1])), "returned the status array"),
        ({"count": 1}, "not an Outcome"),
    ],
)
def test_a_result_that_does_not_fit_fails_only_its_cell(answer, reason):
    values = compute_batch(Answers(answer), np.arange(3)).results.values
    assert list(values["status"]) == [OK, FAILED, OK]
    assert reason in values["reason"][1]
    np.testing.assert_array_equal(values["pair"], [[1, 2.5], [np.nan, np.nan], [1, 2.5]])
    assert list(values["count"]) == [3, 0, 3]


def test_a_wrong_shape_is_stored_as_a_failure(store, client):
    run_experiment(Answers(Outcome({"pair": [1, 2, 3]})), store, client=client)
    found = cdrate.status(store)
    assert (found["ok"], found["failed"]) == (2, 1)
    assert found["failures"][0]["example"] == "seed=1"


class Together(Toy):
    """Computes a row's seeds in one call, which `mishap` may spoil."""

    def __init__(self, mishap=None, **options):
        super().__init__(seeds=6, **options)
        self.mishap = mishap
        self.calls = []

    def compute_seeds(self, row, seeds):
        self.calls.append((row["n"], list(seeds)))
        outcomes = [self.compute(row | {"seed": seed}) for seed in seeds]
        return self.mishap(outcomes) if self.mishap else iter(outcomes)


def test_each_row_of_a_batch_is_one_call():
    experiment = Together()
    values = compute_batch(experiment, np.array([3, 5, 6, 7])).results.values
    assert experiment.calls == [(10, [3, 5]), (1000, [0, 1])]
    assert list(values["value"]) == [cheap(10, 3), cheap(10, 5), cheap(1000, 0), cheap(1000, 1)]


@pytest.mark.parametrize(
    "mishap",
    [
        None,
        lambda outcomes: iter(outcomes[:3]),
        lambda outcomes: outcomes[1:],
        lambda outcomes: None,
        lambda outcomes: exit(),
    ],
)
def test_seeds_that_fail_together_are_run_one_by_one(mishap):
    values = compute_batch(Together(mishap, faults={2: "raise"}), np.arange(12)).results.values
    expected = [cheap(n, seed) for n in (10, 1000) for seed in range(6)]
    expected[2] = np.nan
    np.testing.assert_array_equal(values["value"], expected)
    assert list(np.flatnonzero(values["status"] != OK)) == [2]
    assert values["reason"][2] == "ZeroDivisionError: poisoned"


@pytest.mark.parametrize("spoil", [lambda column: column, lambda column: column[:1]])
def test_seeds_may_come_back_as_columns(spoil):
    def as_columns(outcomes):
        return Outcomes({"value": spoil(np.array([each.values["value"] for each in outcomes]))})

    values = compute_batch(Together(as_columns), np.arange(6)).results.values
    assert list(values["value"]) == [cheap(10, seed) for seed in range(6)]
    assert (values["status"] == OK).all()
