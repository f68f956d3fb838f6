"""A function gives the numbers that it gives when called by hand, or the run stops."""

import decimal
import os
import sys

import numpy as np
import psutil
import pytest

import cdrate
from processes import is_alive, wait_until

DECLARED = {"returns": ["value"]}
PRECISE = """
import decimal
decimal.getcontext().prec = 60
"""
TINY = """
import decimal
def run(rng, n):
    tiny = decimal.Decimal(10) ** -40
    return float(((1 + tiny) - 1) / tiny)
"""


@pytest.fixture(params=["warm", "workers"])
def run(request, store, client):
    def run(function, grid=None, store=store, options=None, **keys):
        grid = grid or {"n": [1, 2], "seeds": 2}
        study = cdrate.Study(experiment="function", function=function, grid=grid, **keys)
        where = client if request.param == "workers" else None
        return cdrate.run(study, store, where, progress=False, **options or {})

    with decimal.localcontext():
        yield run


@pytest.fixture
def library(write, tmp_path, monkeypatch):
    """An installed library with a setting, which only the driver's sys.path leads to."""
    name = f"tensors_{tmp_path.name}"
    write(f"site-packages/{name}.py", "bits = 32")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    return name


@pytest.mark.parametrize("keys", [{}, DECLARED], ids=["tried", "declared"])
@pytest.mark.parametrize(
    "first", [PRECISE, "import precise\nDATA = open('data').read()"], ids=["file", "helper"]
)
def test_a_setting_made_at_import_reaches_the_workers(first, keys, run, write, tmp_path):
    write("precise.py", PRECISE)
    write("data", "")
    write("mine.py", first + TINY)
    assert (run("mine.py:run", {"n": [1, 2], "seeds": 50}, **keys).value == 1).all()


def test_a_setting_made_in_a_notebook_stops_the_run(run, store):
    names = {}
    exec(PRECISE + TINY, names)
    with pytest.raises(
        cdrate.InputError, match=r"here and in another process.*inside the function"
    ):
        run(names["run"])
    assert not store.exists()


@pytest.mark.parametrize("keys", [{}, DECLARED], ids=["tried", "declared"])
@pytest.mark.parametrize("rules", [["single", "double"], ["double", "single"]], ids="-".join)
def test_a_setting_left_by_another_label_stops_the_run(rules, keys, library, store):
    def bits(rng, rule):
        tensors = __import__(library)
        tensors.bits = 64 if rule == "double" else tensors.bits
        return tensors.bits

    study = cdrate.Study(
        experiment="function", function=bits, grid={"rule": rules, "seeds": 8}, **keys
    )
    with pytest.raises(cdrate.InputError, match=r"rule=single.*by another cell"):
        cdrate.run(study, store, progress=False)


def test_a_setting_left_by_a_rare_cell_stops_the_run_before_it_is_stored(library, run, store):
    def bits(rng, n):
        tensors = __import__(library)
        tensors.bits = 64 if n == 4 else tensors.bits
        return 32 if n == 4 else tensors.bits

    with pytest.raises(cdrate.InputError, match="before the run and during it"):
        run(bits, {"n": range(1, 6), "seeds": 40})
    assert not (cdrate.open(store).value == 64).any()


@pytest.mark.parametrize("method", [None, "fork", "spawn"])
def test_a_cell_may_use_a_pool(method, run, write):
    write(
        "mine.py",
        f"""
        import multiprocessing
        def square(x):
            return x * x
        def run(rng, n):
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                return sum(pool.map(square, range(n)))
        """,
    )
    keys = DECLARED | {"spot_checks": False} if method == "spawn" else {}  # which is slow
    assert run("mine.py:run", {"n": 4, "seeds": 1}, **keys).value == 14


@pytest.mark.linux
def test_a_fork_ends_where_its_cell_does(run):
    def forks(rng, n):
        if not (child := os.fork()):
            sys.exit(3 * n)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert run(forks).value.values.tolist() == [[3, 3], [6, 6]]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_a_cell_that_ends_its_process_in_a_trial_or_a_check_is_named(end, write, store):
    def run(body, **options):
        write(
            "mine.py", f"import os\ndef run(rng, way):\n    if way == 'b': {body}\n    return 1.0"
        )
        study = cdrate.Study(
            experiment="function", function="mine.py:run", grid={"way": ["a", "b"], "seeds": 1}
        )
        return cdrate.run(study, store, progress=False, **options), study

    failing, study = run(end)
    assert failing.status.values.ravel().tolist() == [1, 3]
    assert cdrate.plan(study, store)["total"] == 2
    run("pass", overwrite=True)
    with pytest.raises(cdrate.InputError, match="way=b seed=0: the cell ended its process"):
        run(end, keep=True)


def test_a_cells_programs_end_with_the_run(run, write, tmp_path):
    def starts(rng, n):
        import subprocess

        started = subprocess.Popen(["sleep", "100"], start_new_session=n == 2)
        (tmp_path / f"{started.pid}.pid").touch()
        return 1.0

    run(starts, **DECLARED)
    pids = [int(path.stem) for path in tmp_path.glob("*.pid")]
    left = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    assert pids and wait_until(lambda: not any(map(is_alive, left)), 10)


@pytest.mark.slow
def test_a_cells_programs_end_when_the_driver_is_killed(write, processes, tmp_path):
    write("mine.py", "import os\ndef run(rng): return os.system('touch started; sleep 100')")
    write(
        "s.toml",
        'experiment="function"\nfunction="mine.py:run"\nreturns=["value"]\nspot_checks=false\n[grid]\nseeds=1',
    )
    driver = processes.cdrate("run", "s.toml", "--workers", 1)
    wait_until((tmp_path / "started").exists)
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    assert wait_until(lambda: not any(map(is_alive, family)), 10)


def test_pytorchs_generator_is_seeded_even_if_the_cell_imports_it(
    write, tmp_path, monkeypatch, store
):
    write(
        "site-packages/torch.py",
        """
        import random
        _own = random.Random()
        manual_seed, get_rng_state, set_rng_state, rand = _own.seed, _own.getstate, _own.setstate, _own.random
        """,
    )
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    study = cdrate.Study(
        experiment="function",
        function=lambda rng: __import__("torch").rand(),
        grid={"seeds": 5},
        **DECLARED,
    )
    first, second = (cdrate.run(study, store, progress=False, overwrite=True).value for _ in "12")
    assert first.equals(second) and len(np.unique(first)) == 5
