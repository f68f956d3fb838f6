"""SGD's averaged iterate, against the iterates themselves."""

import numpy as np
import pytest

import cdrate
from cdrate.boltzmann.backends.cpu import CPU
from cdrate.boltzmann.methods import Sgd
from cdrate.boltzmann.run import Run, fresh_start
from cdrate.foundation.streams import stream
from cdrate.inputs.data.bits import bars_and_stripes

DATA = bars_and_stripes(3, 260)


def trained(method, epochs, batch=2, sizes=(9, 4)):
    run = Run(sizes, method, *fresh_start(sizes, np.zeros(9), batch, stream()), 1, 0.0, 5)
    for epoch in range(epochs):
        run.epoch(DATA, CPU, stream("epoch", epoch))
    return run


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("batch, stretches", [(2, [100, 30]), (260, [1])])
def test_it_weighs_each_update_by_the_cube_of_its_number(centred, batch, stretches):
    iterates = []

    class Watched(Sgd):
        def coordinates(self, *arguments):
            iterates.append((super().coordinates(*arguments), []))
            return iterates[-1][0]

        def update(self, x, *arguments):
            super().update(x, *arguments)
            problem, seen = iterates[-1]
            seen.append(problem.back(x.copy()))

    run = trained(Watched(eta=0.2, iterate="average", centred=centred), 3, batch)
    ends = np.cumsum([0, *stretches * 3])
    means = [np.mean(seen, axis=0, dtype=float) for _, seen in iterates]
    expected = np.average(means, axis=0, weights=np.diff(ends**4))  # the integrals of t^3
    np.testing.assert_allclose(run.parameters, expected, atol=2e-5)
    assert np.abs(run.parameters - run.state.parameters).max() > 0.001
    last = trained(Sgd(eta=0.2, centred=centred), 3, batch)
    np.testing.assert_array_equal(last.parameters, run.state.parameters)


def test_it_starts_where_pretraining_ends():
    def after(epochs, **more):
        return trained(Sgd(eta=1e-9, pretrain=2, **more), epochs, 10, (9, 4, 3)).parameters

    np.testing.assert_array_equal(after(3, iterate="average"), after(3))
    np.testing.assert_allclose(after(5, iterate="average"), after(4), atol=1e-5)


def study(epochs, optimizer="sgd", **training):
    return cdrate.Study(
        experiment="training",
        data={"name": "bars-and-stripes", "size": 3, "rows": 200},
        model={"family": "rbm", "hidden": [8]},
        grid={"seeds": 1},
        methods={"mean": {"optimizer": optimizer, "eta": 0.3, "iterate": "average"}},
        training={"epochs": epochs, "batch": 10} | training,
    )


def test_it_survives_checkpoints_and_is_the_stored_machine(store, client):
    cdrate.run(study(3, checkpoint_seconds=0), store, client, progress=False)
    ds = cdrate.run(study(10), store, client, progress=False)
    assert cdrate.replay(store, {"seed": 0})["matches"]
    scores = cdrate.load_machine(ds).log_likelihood(bars_and_stripes(3, 200, "train", 0))
    assert np.mean(scores) == pytest.approx(ds.train_log_likelihood.sel(epoch=10).item(), abs=1e-4)


def test_adagrad_has_no_room_for_it():
    with pytest.raises(cdrate.InputError, match='only optimizer = "sgd" keeps an average'):
        study(1, "adagrad")
