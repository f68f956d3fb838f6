import contextlib
import sys
import textwrap

import pytest

import cdrate
from cdrate.engine.clusters import Connection


@pytest.fixture
def run(client, store):
    """Runs a function over a grid, into the test's one store unless another is named."""

    def run(function, grid, store=store, client=client, options=None, **keys):
        study = cdrate.Study(experiment="function", function=function, grid=grid, **keys)
        return cdrate.run(study, store, client, progress=False, **options or {})

    return run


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
