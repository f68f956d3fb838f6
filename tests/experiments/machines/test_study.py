"""Training studies on the shared engine and store."""

import json
import signal

import numpy as np
import pandas as pd
import pytest
import tomli_w
import xarray as xr

import cdrate
from builders import released_store, same_cells
from cdrate.boltzmann.machines.partition import all_bits
from cdrate.inputs.data.bits import bars_and_stripes
from processes import wait_until

TIMINGS = ["seconds", "total_seconds"]
METHODS = {
    "hessian": {"optimizer": "adaspd", "metric": "hessian", "mu": 1e-4, "eta": 0.05},
    "exact": {"optimizer": "adaspd", "metric": "hessian-exact", "mu": 1e-4, "eta": 0.05},
    "looped": {
        "optimizer": "adaspd",
        "mu": 1e-3,
        "eta": 0.05,
        "iterate": "random",
        "restart_every": 30,
    },
    "spd": {"optimizer": "spd", "mu": 1e-3, "eta": 0.2},
    "annealed": {"optimizer": "sgd", "eta": 3.0, "power": 0.5, "offset": 30, "sampler": "cd"},
    "adagrad": {"optimizer": "adagrad", "eta": 0.5},
    "centred": {
        "optimizer": "adaspd",
        "metric": "hessian",
        "mu": 1e-4,
        "eta": 0.05,
        "centred": True,
    },
    "centred sgd": {"optimizer": "sgd", "eta": 0.3, "centred": True},
    "averaged": {"optimizer": "sgd", "eta": 0.3, "iterate": "average"},
}
STACKED = {"optimizer": "adaspd", "mu": 1e-3, "eta": 0.01, "pretrain": 15, "pretrain_eta": 0.05}


def tables(epochs=5, methods=("hessian", "looped", "adagrad"), **changes):
    return {
        "experiment": "training",
        "data": {"name": "bars-and-stripes", "size": 3, "rows": 200},
        "model": {"family": "rbm", "hidden": [8]},
        "grid": {"seeds": 2},
        "methods": {name: METHODS.get(name, STACKED) for name in methods},
        "training": {"epochs": epochs, "batch": 10} | changes.pop("training", {}),
    } | changes


def train(store, client, **changes):
    return cdrate.run(cdrate.Study(**tables(**changes)), store, client, progress=False)


@pytest.mark.parametrize(
    "model", [{"family": "rbm", "hidden": [8]}, {"family": "dbm", "hidden": [8, 3]}]
)
def test_every_optimiser_learns(store, client, model):
    ds = train(
        store,
        client,
        epochs=120,
        methods=METHODS,
        model=model,
        grid={"seeds": 1},
        training={"k": 5},
    )
    assert (
        ds.train_log_likelihood.dims == ("method", "seed", "epoch") and (ds.evaluation == 1).all()
    )
    assert np.allclose(ds.test_log_likelihood.sel(epoch=0), 9 * np.log(0.5), atol=0.1)
    assert (ds.test_log_likelihood.max("epoch") > -5.2).all() and (
        ds.seconds.diff("epoch") > 0
    ).all()


def test_more_epochs_continue_and_legs_change_nothing(store, client):
    short = train(store, client)
    longer = train(store, client, epochs=10, training={"checkpoint_seconds": 0})
    assert (
        longer.seconds.sel(epoch=5) == short.seconds.sel(epoch=5)
    ).all()  # so those epochs did not run again
    same_cells(
        longer.drop_vars(TIMINGS),
        train(store.with_name("fresh.zarr"), client, epochs=10).drop_vars(TIMINGS),
    )
    assert cdrate.replay(store, {"method": "looped", "seed": 1})["matches"]
    with pytest.warns(cdrate.CdrateWarning, match="trained to epoch 10, past this study's 4"):
        assert (train(store, client, epochs=4, evaluation={"every": 1}).epochs_done == 10).all()
    assert cdrate.replay(store, {"method": "looped", "seed": 1})[
        "matches"
    ]  # as it was run, not as last asked for
    swept = train(store, client, epochs=10, grid={"seeds": 2, "init": ["marginals", "zeros"]})
    same_cells(longer, swept.sel(init="marginals", drop=True))
    with pytest.raises(cdrate.InputError, match=r"data\.hash was"):
        train(store, client, data=tables()["data"] | {"seed": 1})


@pytest.mark.slow
def test_a_killed_run_continues_from_its_checkpoint(store, client, scheduler, processes, tmp_path):
    changes = {"epochs": 1200, "methods": ["adagrad"], "grid": {"seeds": 1}}
    path = tmp_path / "long.toml"
    path.write_text(tomli_w.dumps(tables(**changes, training={"checkpoint_seconds": 0.1})))
    driver = processes.cdrate("run", path, "--store", store, "--scheduler", scheduler)
    wait_until(lambda: (store / "epochs_done/c/0/0").exists())
    driver.send_signal(signal.SIGKILL)
    driver.wait()
    partial = cdrate.open(store)
    assert 0 < partial.epochs_done.item() < 1200 and "partial" in cdrate.report(store).read_text()
    resumed = train(store, client, **changes)
    assert resumed.seconds.sel(epoch=1) == partial.seconds.sel(epoch=1)
    same_cells(
        resumed.drop_vars(TIMINGS),
        train(tmp_path / "whole.zarr", client, **changes).drop_vars(TIMINGS),
    )
    (store / "seconds/c/0/0/0").unlink()
    assert train(store, client, methods=["adagrad"], grid={"seeds": 1}).seconds.notnull().all()


def test_a_training_store_of_format_1_opens_whole_and_is_returned_but_takes_no_more_epochs(
    store, client
):
    released_store("format-1-training", store)
    old, changes = cdrate.open(store), {"methods": ["hessian", "adagrad"], "grid": {"seeds": 1}}
    assert (
        cdrate.status(store)["damaged"] == []
        and cdrate.load_machine(old, method="hessian").epochs == 2
    )
    same_cells(old, train(store, client, epochs=2, **changes))
    with pytest.raises(cdrate.InputError, match="numerics that are gone"):
        train(store, client, epochs=3, **changes)


def test_a_loaded_machine_scores_and_samples(store, client, cli):
    ds = train(store, client, epochs=100, methods=["adagrad"])
    machine = cdrate.load_machine(store, method="adagrad", seed=1)
    scores = machine.log_likelihood(bars_and_stripes(3, 200, "test", 0))
    assert scores.mean() == pytest.approx(ds.test_log_likelihood.sel(seed=1, epoch=100).item())
    law = np.exp(machine.log_likelihood(all_bits(9)))
    assert law.sum() == pytest.approx(1) and machine.weights[0].shape == (9, 8)
    np.testing.assert_allclose(machine.sample(4000).mean(axis=0), law @ all_bits(9), atol=0.08)
    assert machine.log_partition() == (
        pytest.approx(ds.log_partition.sel(seed=1, epoch=100).item()),
        0,
    )
    masked = ds.where(ds.seed == 1)
    again = cdrate.load_machine(masked, algorithm="adagrad", seed=1)
    np.testing.assert_array_equal(again.weights[0], machine.weights[0])
    assert cdrate.training_tables(masked)["summary"].seeds.item() == 1
    with pytest.raises(cdrate.InputError, match="masked out"):
        cdrate.load_machine(masked, seed=0)
    with pytest.raises(cdrate.InputError, match="particles: 1 is too small"):
        machine.log_partition(particles=1)
    with pytest.raises(cdrate.InputError, match="last epoch only"):
        cdrate.load_machine(ds.sel(epoch=10), {"seed": 1})
    assert machine.log_likelihood(np.ones(9)) == pytest.approx(np.log(law[-1]))
    with pytest.raises(cdrate.InputError, match="leave out --of and --statistic"):
        cli("fit", store, "--statistic", "mean")
    assert json.loads(cli("fit", store, "--json").stdout)[0]["epoch"] == 100
    assert {"learning", "time", "filters", "samples"} == {
        line.split("/")[-1][:-4] for line in cli("plot", store, "--format", "png").stdout.split()
    }
    assert cli("export", store).exit_code == 0 and xr.open_zarr(store).parameters.shape == (
        1,
        2,
        89,
    )
    assert cdrate.plan(cdrate.Study(**tables(epochs=200, methods=["adagrad"])), store)["to_do"] == 2


def test_a_large_study_features_each_optimisers_best_setting(store, client, cli):
    rates = {f"sgd {eta}": {"optimizer": "sgd", "eta": eta} for eta in (1e-6, 0.3, 1e-4)}
    methods = rates | {"cd": {"optimizer": "sgd", "eta": 1e-6, "sampler": "cd"}}
    changes = {"methods": methods, "grid": {"seeds": 1, "init": ["marginals", "zeros"]}}
    cdrate.run(
        cdrate.Study(**tables(epochs=60, training={"k": 5}) | changes),
        store,
        client,
        progress=False,
    )
    best = json.loads(cli("fit", store, "--table", "best", "--json").stdout)
    assert [row["method"] for row in best] == ["sgd 0.3", "cd"] * 2
    assert cli("fit", store).stdout.count("best in training") == 2
    assert "tuning.png" in cli("plot", store, "--format", "png").stdout


def test_ais_is_recorded_and_divergence_is_a_status(store, client):
    wild = {"wild": {"optimizer": "sgd", "eta": 1e38}, "tame": METHODS["adagrad"]}
    ds = cdrate.run(
        cdrate.Study(
            **tables(evaluation={"exact": False, "temperatures": 200}, training={"l2": 1.0})
            | {"methods": wild}
        ),
        store,
        client,
        progress=False,
    )
    assert ds.evaluation.flag_meanings.split()[ds.evaluation.values[1, 0]] == "ais"
    assert ds.status.values.tolist() == [[2, 2], [1, 1]] and (ds.log_partition_error[1] > 0).all()
    assert "diverged" in cdrate.report(store).read_text()
    assert cdrate.replay(store, {"method": "wild", "seed": 0})["matches"]


def run_methods(store, client, methods, **changes):
    study = cdrate.Study(**tables(**changes) | {"methods": methods})
    return cdrate.run(study, store, client, progress=False)


def test_a_best_setting_says_when_its_rivals_stopped_short(store, client, cli):
    rates = {f"sgd {eta}": {"optimizer": "sgd", "eta": eta} for eta in np.geomspace(1e-6, 0.3, 8)}
    run_methods(store, client, rates, epochs=5)
    assert "8 settings." in cli("fit", store).stdout
    run_methods(store, client, dict(list(rates.items())[:2]), epochs=10)
    said = " ".join(cli("fit", store).stdout.split())
    assert "8 settings, but for 6 that did not come this far." in said


def test_a_run_that_blows_up_with_finite_weights_is_not_ok(store, client):
    methods = {"wild": {"optimizer": "sgd", "eta": 300}, "still": {"optimizer": "sgd", "eta": 1e-9}}
    ds = run_methods(store, client, methods)
    assert np.isfinite(ds.parameters).all() and ds.status.values.tolist() == [[2, 2], [1, 1]]
    assert cdrate.replay(store, {"method": "wild", "seed": 0})["matches"]
    with pytest.warns(cdrate.CdrateWarning, match="had diverged by epoch 5"):
        cdrate.load_machine(store, method="wild", seed=0)
    # A release called such runs ok, and recorded no check for that.
    as_released = ds.assign(status=xr.ones_like(ds.status)).assign_attrs(history="{}")
    for old in (as_released, as_released.drop_sel(epoch=0)):
        with pytest.raises(cdrate.InputError, match="withheld"):
            cdrate.load_machine(old, method="wild", seed=0)
        assert list(cdrate.training_tables(old)["summary"].dropna(subset="train").method) == [
            ds["method"].values[1]
        ]


def test_best_is_judged_on_validation_data(store, client, tmp_path):
    """The validation rows are coin flips, so the method that learns nothing does best on them."""
    stripes = bars_and_stripes(3, 200)
    np.savez(tmp_path / "a.npz", stripes=stripes, flips=all_bits(9))
    data = {"path": str(tmp_path / "a.npz"), "train": "stripes", "test": "stripes"}
    methods = {"fast": METHODS["adagrad"], "still": {"optimizer": "adagrad", "eta": 1e-6}}
    for extra, best in [({}, "fast"), ({"validation": "flips"}, "still")]:
        run_methods(store.with_stem(best), client, methods, epochs=50, data=data | extra)
        found = cdrate.training_tables(store.with_stem(best))
        assert found["best"].method.tolist() == [best]
    assert found["best"].validation.item() == pytest.approx(9 * np.log(0.5), abs=0.1)


def test_pretraining_wakes_the_upper_layer_and_survives_checkpoints(store, client, cli):
    changes = {
        "methods": ["hessian", "stacked"],
        "model": {"family": "dbm", "hidden": [12, 6]},
        "grid": {"seeds": 1},
        "training": {"k": 3},
        "evaluation": {"epochs": [15, 20], "published": [[32, -3.0], [500, -2.7]]},
    }
    train(store, client, epochs=20, **changes)  # part of the way through the second pair
    ds = train(store, client, epochs=32, **changes)
    top = ds.layer_information.sel(layer=2, seed=0)
    assert top.sel({"method": "stacked", "epoch": 32}) > 0.3
    assert top.sel({"method": "stacked", "epoch": 15}) < 0.01  # its turn has yet to come
    assert top.sel({"method": "hessian"}).max() < 0.15
    assert ds.test_log_likelihood.sel({"method": "stacked", "epoch": 32}) > 9 * np.log(0.5) + 0.25
    assert cdrate.replay(store, {"method": "stacked"})["matches"]  # in one leg
    found = cdrate.training_tables(ds)
    machine = cdrate.load_machine(ds, method="stacked")
    use = machine.layer_use(bars_and_stripes(3, 200, "train", 0))
    np.testing.assert_allclose(found["layers"].information[2:], use.information, rtol=1e-5)
    assert found["summary"].published_test.tolist() == [-3.0, -3.0]
    printed = json.loads(cli("fit", store, "--json").stdout)
    assert found["summary"].to_dict("records") == printed


def test_a_run_says_which_columns_it_took(cli, scheduler, tmp_path):
    np.savetxt("a.amat", np.column_stack([bars_and_stripes(5, 20), np.arange(20) % 2]))
    study = tables(epochs=1, methods=["adagrad"], data={"path": "a.amat", "exclude": [26]})
    (tmp_path / "a.toml").write_text(tomli_w.dumps(study))
    ran = cli("run", "a.toml", "--scheduler", scheduler)
    assert "a.amat without column 26: took 25 columns; rows: 20 train" in ran.stderr
    assert "25 bits; column 26 left out" in cdrate.report("results/a.zarr").read_text()
    assert cdrate.replay("results/a.zarr", {"seed": 1})["matches"]


def test_a_bound_is_called_a_bound(store, client, cli):
    train(
        store,
        client,
        epochs=1,
        methods=["adagrad"],
        model={"family": "dbm", "hidden": [3, 9]},
        grid={"seeds": 1},
    )
    assert "Median log-likelihood bound at epoch 1" in cli("fit", store).stdout
    cli("plot", store, "--format", "svg")
    assert (
        "train log-likelihood bound (nats)" in (store.with_suffix("") / "learning.svg").read_text()
    )


def test_spds_rate_and_its_floor(store, client, cli):
    study = cdrate.Study(
        experiment="spd-rate",
        data={"name": "bars-and-stripes", "size": 2, "rows": 20},
        model={"family": "rbm", "hidden": 2},
        grid={"seeds": 8},
        methods={"exact": {"mu": 1}, "noisy": {"mu": 1, "noise": 0.5}},
        training={"M": [50, 100, 200, 400], "l2": 0.2},
    )
    ds = cdrate.run(study, store, client, progress=False)
    exact, noisy = (fitted := cdrate.fit_rate(ds))["slope"]
    assert fitted.equals(
        cdrate.fit_rate(ds, "squared_gradient", along="M", bound=-1, statistic="mean")
    )
    exported = pd.read_csv(cli("export", store).stdout.strip())
    np.testing.assert_allclose(exported.squared_gradient, ds.squared_gradient.values.ravel())
    assert exact == pytest.approx(-1, abs=0.02) and np.isnan(noisy)
    assert fitted["overall_slope"][1] > -0.8 and fitted["verdict"][1] == "not-a-power-law"
    assert " ".join(cli("fit", store).stdout.split()).count("plus a floor of") == 1
    assert cdrate.replay(store, {"method": "noisy", "seed": 2})["matches"]
    assert "plus a floor of" in cdrate.report(store).read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"family": "rbm", "hidden": [4, 4]}}, "model.hidden"),
        ({"data": {"name": "minst"}}, "did you mean 'mnist'"),
        ({"data": {}}, "data: give either"),
        ({"training": {"epoch": 3}}, "training.epoch: unknown key; did you mean 'epochs'"),
        ({"evaluation": {"every": 0}}, "evaluation.every"),
        ({"evaluation": {"published": [40, -92]}}, "evaluation.published: give pairs"),
        ({"training": {"device": "gpu"}}, "training.device: .*cuda"),
        ({"methods": ["stacked"]}, "methods.stacked.pretrain: an RBM has no stack"),
    ],
)
def test_bad_training_studies(changes, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.Study(**tables(**changes))
