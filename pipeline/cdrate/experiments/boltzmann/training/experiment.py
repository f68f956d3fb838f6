"""One cell: train a machine, a leg of about a minute at a time, and evaluate it at chosen epochs."""

import math
import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.boltzmann.machines.likelihood import EVALUATIONS, Evaluator
from cdrate.experiments.boltzmann.machines.network import (
    Layers,
    Network,
    marginal_logits,
    parameter_count,
)
from cdrate.experiments.boltzmann.machines.objective import Objective
from cdrate.experiments.boltzmann.machines.partition import smaller_side
from cdrate.experiments.boltzmann.machines.units import Coins
from cdrate.experiments.boltzmann.training.methods import Method, State
from cdrate.foundation.arrays import Array
from cdrate.foundation.streams import digest, stream
from cdrate.inputs.bits import Bits
from cdrate.store.layout import (
    DIVERGED,
    OK,
    PENDING,
    Axis,
    Layout,
    Point,
    Values,
    Variable,
    ascending,
)

ALWAYS_IN_KEY = ("init", "batch", "k", "l2", "mean_field")
CURVES = (
    Variable(
        "train_log_likelihood", "mean log-likelihood of the training data, in nats", ("epoch",)
    ),
    Variable("test_log_likelihood", "mean log-likelihood of the test data, in nats", ("epoch",)),
    Variable("log_partition", "log Z", ("epoch",)),
    Variable(
        "log_partition_error",
        "standard error of log Z, and so of both log-likelihoods; 0 if exact",
        ("epoch",),
    ),
    Variable(
        "seconds", "CPU time spent training, without evaluation", ("epoch",), repeatable=False
    ),
)
VARIABLES = (
    *CURVES,
    Variable(
        "evaluation", "how the log-likelihoods were computed", dtype="int8", flags=EVALUATIONS
    ),
    Variable("total_seconds", "CPU time spent training up to epochs_done", repeatable=False),
    Variable(
        "parameters",
        "trained weights, then biases: see cdrate.load_machine",
        ("parameter",),
        "float32",
    ),
    # One variable, so that it is replaced in one atomic write, after the curves that it vouches for.
    Variable(
        "checkpoint", "the state from which training continues", ("checkpoint_byte",), "uint8"
    ),
    Variable("epochs_done", "epochs trained", dtype="int64"),
)


@dataclass(eq=False)
class TrainingExperiment(Experiment):
    root_seed: int
    data: Bits
    evaluator: Evaluator
    methods: dict[str, Method]
    axes: tuple[Axis, ...]
    evaluated: list[int]  # epochs, ascending; the last is the goal
    leg_seconds: float
    numerics: int

    def __post_init__(self) -> None:
        self.sizes = self.evaluator.sizes
        self.count = parameter_count(self.sizes)
        most_chains = next(axis for axis in self.axes if axis.name == "batch").labels[-1]
        effort = dict(zip(("particles", "temperatures"), self.evaluator.effort, strict=True))
        self.layout = Layout(
            experiment="training",
            numerics=self.numerics,
            fixed={
                "root_seed": self.root_seed,
                "data": self.data.identity(),
                "model": {"hidden": list(self.sizes[1:])},
                "evaluation": {
                    "by": self.evaluator.name,
                    **(effort if self.evaluator.anneals else {}),
                },
            },
            axes=self.axes,
            inner=(
                Axis("epoch", "epoch", ascending(self.evaluated)),
                Axis("parameter", "", range(self.count), indexed=False),
                Axis(
                    "checkpoint_byte",
                    "",
                    range(8 + 8 * self.count + most_chains * sum(self.sizes)),
                    indexed=False,
                ),
            ),
            variables=VARIABLES,
            progress="epochs_done",
        )

    @property
    def goal(self) -> int:
        return self.evaluated[-1]

    def cost(self, point: Point) -> float:
        rows, deep = len(self.data.packed[0]), self.evaluator.deep
        products = 2 * point["k"] + 3 + deep * point["mean_field"]
        epoch = rows * (products * 4e-11 * self.count + (8e-5 + 2e-9 * self.count) / point["batch"])
        return self.goal * epoch + len(self.evaluated) * self._evaluation_cost()

    def _evaluation_cost(self) -> float:
        if self.evaluator.anneals:
            return math.prod(self.evaluator.effort) * (8e-11 * self.count + 5e-9 * sum(self.sizes))
        return 1e-3 + 2 ** smaller_side(self.sizes) * sum(self.sizes) * 2e-10

    def _start(self, point: Point, train: Array) -> tuple[State, Layers]:
        """Methods of one seed start from the same weights."""
        rng = stream("weights", self.root_seed, self.sizes, point["seed"])
        network = Network.initial(
            self.sizes, marginal_logits(train) if point["init"] == "marginals" else 0.0, rng
        )
        chains = [
            rng.integers(2, size=(point["batch"], size)).astype(np.float32) for size in self.sizes
        ]
        return State(0, network.vector, np.zeros_like(network.vector)), chains

    def _packed(self, state: State, chains: Layers) -> Array:
        parts = (
            np.array([state.epoch], "<i8"),
            state.parameters.astype("<f4"),
            state.memory.astype("<f4"),
        )
        content = np.concatenate(
            [*(part.view(np.uint8) for part in parts), np.hstack(chains).astype(np.uint8).ravel()]
        )
        return np.pad(content, (0, len(self.layout.axis("checkpoint_byte")) - len(content)))

    def _unpacked(self, content: Array, batch: int) -> tuple[State, Layers]:
        epoch, parameters, memory, bits = np.split(
            np.array(content), [8, 8 + 4 * self.count, 8 + 8 * self.count]
        )
        layers = np.split(
            bits[: batch * sum(self.sizes)].reshape(batch, -1), np.cumsum(self.sizes)[:-1], axis=1
        )
        state = State(int(epoch.view("<i8")[0]), parameters.view("<f4"), memory.view("<f4"))
        return state, [np.ascontiguousarray(layer, dtype=np.float32) for layer in layers]

    def _epoch(self, point: Point, key: str, state: State, chains: Layers, train: Array) -> float:
        """Each epoch has its own stream, so results do not depend on where the legs end. Returns its CPU time."""
        started, method = time.thread_time(), self.methods[point["method"]]
        state.epoch += 1
        rng = stream("epoch", key, state.epoch)
        settings = point["k"], point["l2"], point["mean_field"], method.importance_samples
        method.advance(
            state, Objective(self.sizes, train, chains, Coins(rng), *settings), point["batch"], rng
        )
        return time.thread_time() - started

    def _trial(self, point: Point, sample: Array) -> float:
        """The CPU time of an epoch that is thrown away."""
        return self._epoch(point, "trial", *self._start(point, sample), sample)

    def _key(self, point: Point) -> str:
        """A setting that a later release adds stays out at its default, so that older runs keep their streams."""
        settings = {
            axis.name: point[axis.name]
            for axis in self.axes
            if axis.name in ALWAYS_IN_KEY or point[axis.name] != axis.default
        }
        method = self.methods[point["method"]].identity()
        return digest(
            self.root_seed, self.layout.fixed["data"], self.sizes, settings | {"method": method}
        )

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        started, method, train = time.monotonic(), self.methods[point["method"]], self.data.train
        key = self._key(point)
        values: Values = {
            v.name: np.array(earlier[v.name]) if earlier else self.layout.blank(v, ())
            for v in CURVES
        }
        state, chains = (
            self._unpacked(earlier["checkpoint"], point["batch"])
            if earlier
            else self._start(point, train)
        )
        seconds, status = float(earlier["total_seconds"]) if earlier else 0.0, PENDING
        with np.errstate(all="ignore"):
            self._trial(
                point, train[: 2 * point["batch"]]
            )  # so that `seconds` holds no compilation
            if not earlier:
                self._evaluate(values, key, state, method, train, seconds)
            while status == PENDING:
                if state.epoch < self.goal:
                    seconds += self._epoch(point, key, state, chains, train)
                    if not np.isfinite(state.parameters).all():
                        status = DIVERGED
                        break
                    self._evaluate(values, key, state, method, train, seconds)
                status = OK if state.epoch >= self.goal else PENDING
                if time.monotonic() - started >= self.leg_seconds:
                    break
        values |= {
            "evaluation": EVALUATIONS.index(self.evaluator.name),
            "total_seconds": seconds,
            "parameters": method.model(state),
            "checkpoint": self._packed(state, chains),
            "epochs_done": state.epoch,
        }
        return Outcome(values, status)

    def _evaluate(
        self, values: Values, key: str, state: State, method: Method, train: Array, seconds: float
    ) -> None:
        if state.epoch not in self.evaluated:
            return
        network, at = Network(self.sizes, method.model(state)), self.evaluated.index(state.epoch)
        log_z, error = self.evaluator.log_partition(
            network, marginal_logits(train), stream("ais", key, state.epoch)
        )
        values["log_partition"][at], values["log_partition_error"][at], values["seconds"][at] = (
            log_z,
            error,
            seconds,
        )
        for name, data in (("train", train), ("test", self.data.test)):
            if len(data):
                values[f"{name}_log_likelihood"][at] = (
                    self.evaluator.unnormalised(network, data).mean() - log_z
                )

    def pilot(self, point: Point) -> float:
        train = self.data.train
        sample = train[: 16 * point["batch"]]
        with np.errstate(all="ignore"):
            epoch = min(self._trial(point, sample) for _ in range(2))
        return (
            self.goal * epoch * len(train) / len(sample)
            + len(self.evaluated) * self._evaluation_cost()
        )

    def as_stored(self, layout: Layout, stored: Values) -> Self:
        epochs = layout.axis("epoch").array()
        last = epochs[
            np.searchsorted(epochs, stored["epochs_done"])
        ]  # a diverged run stopped short of it
        return replace(
            self, evaluated=sorted({*epochs[np.isfinite(stored["seconds"])].tolist(), int(last)})
        )

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array]]:
        outcome = self.whole_run(point)
        return outcome, {"epoch": np.array(self.evaluated)} | {
            v.name: outcome.values[v.name] for v in CURVES
        }
