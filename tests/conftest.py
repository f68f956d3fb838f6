import contextlib
import os
import shutil
import sys
import textwrap
import warnings

import cdrate
from cdrate.store.writer import StoreWriter

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")


import dask
import pytest
from typer.testing import CliRunner

from builders import run
from cdrate.engine.clusters import Connection, local_cluster
from processes import Processes


def pytest_runtest_setup(item):
    needs_linux = item.get_closest_marker("linux") or "processes" in item.fixturenames
    if needs_linux and sys.platform != "linux":
        pytest.skip("it needs Linux")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """An environment that changed with each test would start a new warm process for each."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)


@pytest.fixture(scope="session")
def client():
    """Two real worker processes, shared by the tests that do them no harm."""
    with local_cluster(2, dashboard=False) as connection:
        yield connection.client


@pytest.fixture
def scheduler(client, monkeypatch):
    """Its address, with its keys in Dask's configuration here and in any process started from here."""
    role = client.security.get_tls_config_for_role("client")
    keys = {"ca_file": role["ca_file"], "client.cert": role["cert"], "client.key": role["key"]}
    for name, value in keys.items():
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name.replace('.', '__').upper()}", value)
    with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in keys.items()}):
        yield client.scheduler.address


@pytest.fixture
def store(tmp_path):
    return tmp_path / "cells.zarr"


@pytest.fixture(scope="session")
def _rate_store(client, tmp_path_factory):
    path = tmp_path_factory.mktemp("rate") / "rate.zarr"
    schedules = {"paper": {"eta0": 1.0}, "tuned": {"eta0": 200.0, "offset": 50}}
    grid = {"n": [10**3, 10**5, 10**7, 10**9], "m": [2, 4], "seeds": 40}
    with warnings.catch_warnings(action="ignore"):
        run(
            path,
            client,
            name="rate",
            grid=grid,
            schedules=schedules,
            cd={"steps": 2000, "burn_in": 1000},
        )
    return path


@pytest.fixture
def rate_store(_rate_store, tmp_path):
    """A copy of a small version of studies/rate.toml."""
    return shutil.copytree(_rate_store, tmp_path / "rate.zarr")


@pytest.fixture
def run_here(tmp_path):
    """Runs a study in this process, without its warnings."""

    def quietly(given):
        with warnings.catch_warnings(action="ignore"):
            return cdrate.run(given, tmp_path / "cells.zarr", workers=0, progress=False)

    return quietly


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.end_all()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The commands in this process, for speed. An error that `main` would print is raised."""
    from cdrate.cli.main import app

    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False
    )


@pytest.fixture
def computed(monkeypatch):
    """Call it for the number of cells committed since the last call."""
    counts, commit = [], StoreWriter.commit

    def counting(self, batches):
        counts.extend(batch.cell_count for batch in batches)
        commit(self, batches)

    monkeypatch.setattr(StoreWriter, "commit", counting)
    return lambda: sum(counts.pop() for _ in list(counts))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", 6)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def shared_workers(client, monkeypatch):
    connection = contextlib.nullcontext(Connection(client, "the tests' cluster"))
    monkeypatch.setattr("cdrate.engine.clusters.local_cluster", lambda *arguments: connection)
    monkeypatch.setattr("cdrate.engine.execute.Engine.start_early", lambda *arguments: None)


@pytest.fixture
def run_function(client, store):
    """Runs a function over a grid, into the test's one store unless another is named."""

    def run(function, grid, store=store, client=client, options=None, **keys):
        study = cdrate.Study(experiment="function", function=function, grid=grid, **keys)
        return cdrate.run(study, store, client, progress=False, **options or {})

    return run
