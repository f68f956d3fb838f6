"""A store on a real S3 server, and on a disk that really fills."""

import os
import socket
import subprocess

import pytest
import s3fs
import xarray as xr

import cdrate
from builders import run, same_cells, write_study
from processes import cells_done, free_port, wait_until

STUDY = {"grid__seeds": 300, "cd": {"steps": 30_000}}


@pytest.fixture
def bucket(processes, monkeypatch):
    port = free_port()
    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    processes.start(os.environ["MOTO_SERVER"], "-H", "127.0.0.1", "-p", port)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens)
    s3fs.S3FileSystem().mkdir("studies")
    return "s3://studies"


def test_a_killed_run_on_s3_resumes_and_grows(bucket, client, processes, tmp_path):
    store, path = f"{bucket}/rate.zarr", write_study(tmp_path / "study.toml", **STUDY)
    driver = processes.cdrate("run", path, "--store", store, "--workers", 1)
    wait_until(lambda: driver.poll() is not None or cells_done(store))
    with pytest.raises(cdrate.InputError, match="in use by another driver"):
        run(store, client, **STUDY)
    driver.kill()
    driver.wait()
    assert 0 < (done := cells_done(store)) < 600
    again = processes.cdrate("run", path, "--store", store)
    assert again.wait() == 0 and f"{done} already done" in again.output(), again.output()
    grown = STUDY | {"grid__n": [100, 1000, 10_000]}
    run(store, client, **grown)
    same_cells(xr.open_zarr(store).compute(), run(tmp_path / "whole.zarr", client, **grown))
    assert s3fs.S3FileSystem().ls("studies", refresh=True) == ["studies/rate.zarr"]
    with pytest.raises(cdrate.CdrateError, match="storage failed"):
        run("s3://no-such-bucket/rate.zarr", client)


def test_a_full_disk(client, processes, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    try:
        store, path = disk / "rate.zarr", write_study(tmp_path / "study.toml", **STUDY)
        driver = processes.cdrate("run", path, "--store", store, "--workers", 1)
        wait_until(lambda: cells_done(store))
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**22))
        assert (
            driver.wait() == 1
            and "No space left" in driver.output()
            and "Traceback" not in driver.output()
        )
        (disk / "filler").unlink()
        same_cells(run(store, client, **STUDY), run(tmp_path / "whole.zarr", client, **STUDY))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
