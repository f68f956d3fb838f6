"""One cell: train a machine, a leg of about a minute at a time, and evaluate it at chosen epochs."""

import contextlib
import math
import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cdrate.boltzmann.backends.contract import Backend
from cdrate.boltzmann.backends.devices import DEVICES, backend_for, gpus_for
from cdrate.boltzmann.machines.layer_use import layer_use
from cdrate.boltzmann.machines.likelihood import EVALUATIONS, Evaluator
from cdrate.boltzmann.machines.network import Network, marginal_logits, parameter_count
from cdrate.boltzmann.machines.partition import smaller_side
from cdrate.boltzmann.methods import Method
from cdrate.boltzmann.run import Run, checkpoint_bytes, fresh_start, packed, unpacked
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.machines.training import variables
from cdrate.experiments.machines.training.variables import DEVICE_FLAGS
from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest, stream
from cdrate.inputs.data.bits import Bits
from cdrate.store.layout import DIVERGED, OK, PENDING, Axis, Layout, Point, Values, ascending

NUMERICS = 2
# A run has blown up, though its weights are finite, if it ends with this multiple of its first loss.
WORSENING = 1.5
SLACK = 1.0  # nats, for noise where the loss is tiny
WARM_UP_BATCHES = 2
PILOT_BATCHES = 16
# Rough seconds, for forecasts.
PER_PRODUCT = 2e-11  # for one weight and one datum
PER_UPDATE = 8e-5
PER_UPDATED_PARAMETER = 2e-9
PER_ANNEALED_UNIT = 5e-9
PER_ENUMERATED_UNIT = 2e-10
PER_EVALUATION = 1e-3


@dataclass(eq=False)
class TrainingExperiment(Experiment):
    root_seed: int
    data: Bits
    evaluator: Evaluator
    methods: dict[str, Method]
    axes: tuple[Axis, ...]
    evaluated: list[int]  # epochs, ascending; the last is the goal
    leg_seconds: float
    device: str

    def __post_init__(self) -> None:
        self.sizes = self.evaluator.sizes
        self.count = parameter_count(self.sizes)
        self.note = self.data.summary
        self.curves = variables.CURVES
        if self.data.rows("validation"):
            self.curves += (variables.VALIDATION,)
        self.layout = self._layout()

    def _layout(self) -> Layout:
        evaluation: dict[str, object] = {"by": self.evaluator.name}
        if self.evaluator.anneals:
            evaluation["particles"], evaluation["temperatures"] = self.evaluator.effort
        most_chains = next(axis for axis in self.axes if axis.name == "batch").labels[-1]
        length = checkpoint_bytes(self.sizes, most_chains)
        return Layout(
            experiment="training",
            numerics=NUMERICS,
            fixed={
                "root_seed": self.root_seed,
                "data": self.data.identity(),
                "model": {"hidden": list(self.sizes[1:])},
                "evaluation": evaluation,
            },
            axes=self.axes,
            inner=(
                Axis("epoch", "epoch", ascending(self.evaluated)),
                Axis("parameter", "", range(self.count), indexed=False),
                Axis("checkpoint_byte", "", range(length), indexed=False),
                Axis("layer", "hidden layer, from the data up", list(range(1, len(self.sizes)))),
            ),
            variables=(*self.curves, *variables.LAYER_CURVES, *variables.OF_THE_RUN),
            progress="epochs_done",
        )

    @property
    def goal(self) -> int:
        return self.evaluated[-1]

    def _backend(self) -> Backend:
        return backend_for(self.device, self.threads, self.worker_number)

    def environment(self) -> dict[str, str]:
        with contextlib.suppress(InputError):  # the cells fail, and say why
            return super().environment() | self._backend().versions()
        return super().environment()

    def usual_workers(self) -> int | None:
        return gpus_for(self.device) or None

    def cost(self, point: Point) -> float:
        products = 2 * point["k"] + 3 + (point["mean_field"] if self.evaluator.deep else 0)
        update = PER_UPDATE + PER_UPDATED_PARAMETER * self.count
        datum = products * PER_PRODUCT * self.count + update / point["batch"]
        return self.goal * self.data.rows("train") * datum + self._cost_of_evaluations()

    def _cost_of_evaluations(self) -> float:
        units = sum(self.sizes)
        if self.evaluator.anneals:
            sweep = 2 * PER_PRODUCT * self.count + PER_ANNEALED_UNIT * units
            each = math.prod(self.evaluator.effort) * sweep
        else:
            each = 2 ** smaller_side(self.sizes) * units * PER_ENUMERATED_UNIT
        return len(self.evaluated) * (PER_EVALUATION + each)

    def pilot(self, point: Point) -> float:
        """On this machine's CPU, which is where `plan` runs."""
        backend = backend_for("cpu")
        sample = self.data.train[: PILOT_BATCHES * point["batch"]]
        with np.errstate(all="ignore"):
            epoch = min(self._trial(point, sample, backend) for _ in range(2))
        training = self.goal * epoch * self.data.rows("train") / len(sample)
        return training + self._cost_of_evaluations()

    def _visible_bias(self, point: Point, train: Array) -> Floats:
        return marginal_logits(train) if point["init"] == "marginals" else np.zeros(self.sizes[0])

    def _run(self, point: Point, train: Array, earlier: Values | None = None) -> Run:
        """Methods of one seed start from the same weights."""
        if earlier:
            start = unpacked(earlier["checkpoint"], self.sizes, point["batch"])
        else:
            rng = stream("weights", self.root_seed, self.sizes, point["seed"])
            start = fresh_start(self.sizes, self._visible_bias(point, train), point["batch"], rng)
        method = self.methods[point["method"]]
        return Run(self.sizes, method, *start, point["k"], point["l2"], point["mean_field"])

    def _trial(self, point: Point, sample: Array, backend: Backend) -> float:
        """The time of an epoch of the optimiser's own, which is thrown away."""
        run = self._run(point, sample)
        run.state.epoch = run.pretraining_epochs
        return run.epoch(sample, backend, stream("trial"))

    def _key(self, point: Point) -> str:
        settings = {axis.name: point[axis.name] for axis in self.axes}
        settings["method"] = self.methods[point["method"]].identity()
        return digest(self.root_seed, self.layout.fixed["data"], self.sizes, settings)

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        backend = self._backend()
        train = self.data.train
        run = self._run(point, train, earlier)
        values: Values = {
            each.name: np.array(earlier[each.name]) if earlier else self.layout.blank(each, ())
            for each in (*self.curves, *variables.LAYER_CURVES)
        }
        values["total_seconds"] = float(earlier["total_seconds"]) if earlier else 0.0
        with np.errstate(all="ignore"):
            # A trial first, so that `seconds` holds no compilation.
            self._trial(point, train[: WARM_UP_BATCHES * point["batch"]], backend)
            status = self._leg(point, run, train, backend, values)
        length = len(self.layout.axis("checkpoint_byte"))
        values |= {
            "evaluation": EVALUATIONS.index(self.evaluator.name),
            "device": DEVICE_FLAGS.index(self._devices_so_far(earlier)),
            "parameters": run.parameters,
            "checkpoint": packed(run.state, run.chains, length),
            "epochs_done": run.state.epoch,
        }
        return Outcome(values, status)

    def _leg(self, point: Point, run: Run, train: Array, backend: Backend, values: Values) -> int:
        """Train to the goal, or to the end of the epoch in which the leg's time is up. Return the status."""
        deadline = time.monotonic() + self.leg_seconds
        key = self._key(point)
        if run.state.epoch == 0:
            self._evaluate(values, key, run, train, backend)
        while run.state.epoch < self.goal:
            # Each epoch has its own stream, so results do not depend on where the legs end.
            rng = stream("epoch", key, run.state.epoch + 1)
            values["total_seconds"] += run.epoch(train, backend, rng)
            if not run.finite:
                return DIVERGED
            self._evaluate(values, key, run, train, backend)
            if run.state.epoch == self.goal:
                return self._verdict(point, run, train, values["train_log_likelihood"][-1])
            if time.monotonic() >= deadline:
                return PENDING
        return OK

    def _verdict(self, point: Point, run: Run, train: Array, value: float) -> int:
        """Only the end counts, since a run may recover from a plunge, or from its pre-training."""
        logits = self._visible_bias(point, train)
        start = float(np.sum(train.mean(axis=0) * logits - np.logaddexp(0, logits)))
        # A positive value comes from AIS, when the machine has put its mass where no particle went.
        is_sane = WORSENING * start - SLACK <= value <= SLACK
        optimised = run.state.epoch > run.pretraining_epochs
        return DIVERGED if optimised and not is_sane else OK

    def _evaluate(self, values: Values, key: str, run: Run, train: Array, backend: Backend) -> None:
        epoch = run.state.epoch
        if epoch not in self.evaluated:
            return
        network = Network(self.sizes, backend.array(run.parameters), backend)
        rng = stream("ais", key, epoch)
        log_z, error = self.evaluator.log_partition(network, marginal_logits(train), rng)
        found = {
            "log_partition": log_z,
            "log_partition_error": error,
            "seconds": values["total_seconds"],
        }
        found["layer_information"], found["active_units"] = layer_use(network, train)
        splits = {"train": train, "test": self.data.test, "validation": self.data.validation}
        for name, data in splits.items():
            if len(data):
                unnormalised = self.evaluator.unnormalised(network, data).mean()
                found[f"{name}_log_likelihood"] = unnormalised - log_z
        for name, value in found.items():
            values[name][self.evaluated.index(epoch)] = value

    def _devices_so_far(self, earlier: Values | None) -> str:
        device = self.device.partition(":")[0]
        return "several" if earlier and _recorded_device(earlier) != device else device

    def as_stored(self, layout: Layout, stored: Values) -> Self:
        epochs = layout.axis("epoch").array()
        evaluated = set(epochs[np.isfinite(stored["seconds"])].tolist())
        # A run that diverged stopped short of its next evaluation.
        evaluated.add(int(epochs[np.searchsorted(epochs, stored["epochs_done"])]))
        device = _recorded_device(stored)
        return replace(
            self,
            evaluated=sorted(evaluated),
            device=device if device in DEVICES else self.device,
        )

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array]]:
        outcome = self.whole_run(point)
        columns = {each.name: outcome.values[each.name] for each in self.curves}
        return outcome, {"epoch": np.array(self.evaluated)} | columns


def _recorded_device(stored: Values) -> str:
    """Runs that predate the record were all trained on the CPU."""
    flag = stored.get("device", 0)
    return DEVICE_FLAGS[int(flag)] if flag > 0 else "cpu"
