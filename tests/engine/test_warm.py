"""The process that is kept warm: the same bits as a worker, never stale, and safe from crashes."""

import os
import sys

import numpy as np
import psutil
import pytest

import cdrate
from builders import same_cells
from cdrate.engine import warm
from cdrate.engine.passes import in_passes
from cdrate.store.writer import Piece
from processes import is_alive, wait_until
from toy import Toy

GRID = {"n": [10, 100], "seeds": 5}


def run(function, store, grid=GRID, **options):
    study = cdrate.Study(
        experiment="function", function=function, grid=grid, returns=["value"], spot_checks=False
    )
    return cdrate.run(study, store, progress=False, **options)


def test_it_gives_a_workers_bits_and_a_replay_agrees(store, client, tmp_path):
    def ordered_by_hash(rng, n):
        trees = {"oak", "pine", "birch", "willow", "juniper", "chestnut"}
        x = rng.normal(size=(n, n))
        return sum(rng.normal(0, len(tree)) for tree in trees) + (x @ x).sum()

    same_cells(
        run(ordered_by_hash, store), run(ordered_by_hash, tmp_path / "w.zarr", client=client)
    )
    study = cdrate.Study(experiment="function", function=ordered_by_hash, grid=GRID)
    assert cdrate.replay(store, {"n": 10, "seed": 0}, study)["matches"]


def test_users_code_runs_elsewhere_unless_no_workers_are_asked_for(store):
    first, second = (run(lambda rng, n: os.getppid(), store, overwrite=True).value for _ in "12")
    assert first.equals(second) and psutil.Process(int(first.max())).ppid() == os.getpid()
    assert (
        run(lambda rng, n: os.getpid(), store, overwrite=True, workers=0).value == os.getpid()
    ).all()


def test_no_run_sees_what_an_earlier_one_left(store, write, monkeypatch):
    def tamper(rng, n):
        np.tampered = getattr(np, "tampered", 0) + float(os.environ["STEP"])
        sys.path.append("site-packages")
        return __import__("installed").VALUE + np.tampered

    for value in (10, 200):
        write("site-packages/installed.py", f"VALUE = {value}")
        monkeypatch.setenv("STEP", str(value))
        assert run(tamper, store, {"n": 1, "seeds": 1}, overwrite=True).value == 2 * value


@pytest.mark.slow
def test_a_cell_that_kills_it_fails_alone(store):
    def fragile(rng, n):
        return os._exit(3) if n == 100 else rng.random()

    ds = run(fragile, store, {"n": [10, 100, 1000], "seeds": 1}, dashboard=False)
    assert ds.status.values.ravel().tolist() == [1, 3, 1]
    assert run(lambda rng, n: 1.0, store, overwrite=True).done.all()


@pytest.mark.parametrize("busy", [False, True])
def test_it_ends_with_its_parent(busy, processes, tmp_path):
    script = f"""if True:
        import os, time, cdrate
        def cell(rng, n):
            with open("pid", "w") as file:
                print(os.getppid(), os.getpid(), file=file)
            return sum(range(10**12 if {busy} else 1))
        cdrate.run(cdrate.Study(experiment="function", function=cell, grid=dict(n=1, seeds=1), returns=["value"]))
        print("finished", flush=True)
        time.sleep(100)
    """
    driver = processes.start(sys.executable, "-c", script)
    wait_until(lambda: (tmp_path / "pid").exists() and (busy or "finished" in driver.output()))
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    assert family and wait_until(lambda: not any(map(is_alive, family)), 10)


def test_other_settings_of_the_libraries_start_another_process(store, monkeypatch):
    run(lambda rng, n: 1.0, store)
    before = warm._idle[-1].process
    monkeypatch.setenv("NPY_SOMETHING", "1")
    run(lambda rng, n: 1.0, store, overwrite=True)
    assert before.poll() is not None


def test_a_third_of_the_way_through_every_row_has_a_quarter_of_its_seeds():
    toy = Toy(seeds=50)
    pieces = in_passes(toy, [Piece(np.arange(toy.layout.size), True)], lambda piece: False)
    order = np.concatenate([piece.cells for piece in pieces])
    assert sorted(order) == list(range(toy.layout.size))
    assert np.bincount(order[: len(order) // 3] // 50, minlength=toy.layout.shape[0]).min() >= 12
