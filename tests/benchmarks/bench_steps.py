"""One CD-2 step on the paper's model: state counts beside the per-datum NumPy twin."""

from functools import partial

from timing import best_seconds, report

from builders import PAPER_THETA, settings
from cdrate.experiments.cd.run.simulation import simulate
from cdrate.families import Fvbm
from cdrate.families.sampling import Sampler
from cdrate.foundation.streams import stream


def take_steps(n, steps, path):
    model, rng = Fvbm(p=2), stream("benchmark")
    dataset = Sampler.choose(model, PAPER_THETA).draw(n, rng)
    for _ in simulate(settings(model, m=2, steps=steps), dataset, PAPER_THETA, rng, path):
        pass


if __name__ == "__main__":
    runs = {
        "twin, n = 10^4": (10**4, 200, "numpy"),
        "counts, n = 10^4": (10**4, 200_000, None),
        "counts, n = 10^9": (10**9, 200_000, None),
    }
    seconds = best_seconds({name: partial(take_steps, *run) for name, run in runs.items()})
    twin, small, large = step = [seconds[name] / run[1] for name, run in runs.items()]
    for name, value in zip(runs, step, strict=True):
        print(f"       {name}: {value * 1e6:.2f} us a step")
    report("counts against the twin", twin / small, at_least=500, goal=2000)
    report("a step at n = 10^9 over one at 10^4", large / small, at_most=2)
