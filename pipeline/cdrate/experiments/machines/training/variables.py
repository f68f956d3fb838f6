"""What a training store holds for each run."""

from cdrate.boltzmann.machines.likelihood import EVALUATIONS
from cdrate.store.layout import Variable

# The position of each is its flag value in a store.
DEVICE_FLAGS = ("none", "cpu", "cuda", "torch-cpu", "several")


def _likelihood(split: str, data: str) -> Variable:
    meaning = f"mean log-likelihood of the {data} data, in nats"
    return Variable(f"{split}_log_likelihood", meaning, ("epoch",))


VALIDATION = _likelihood("validation", "validation")  # only where the study has such data
CURVES: tuple[Variable, ...] = (
    _likelihood("train", "training"),
    _likelihood("test", "test"),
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
LAYER_CURVES = (
    Variable(
        "layer_information",
        "mutual information of each hidden unit with the datum, summed over the layer, in nats",
        ("epoch", "layer"),
    ),
    Variable("active_units", "units that hold over 0.01 nats of it", ("epoch", "layer")),
)
OF_THE_RUN = (
    Variable(
        "evaluation", "how the log-likelihoods were computed", dtype="int8", flags=EVALUATIONS
    ),
    Variable("device", "what trained it", dtype="int8", flags=DEVICE_FLAGS, repeatable=False),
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
