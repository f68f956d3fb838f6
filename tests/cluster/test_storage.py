"""A store on a real S3 server, and on a disk that really fills."""

import os
import socket
import subprocess
import warnings

import pytest
import s3fs
import xarray as xr

import cdrate
from builders import run, same_cells
from cdrate.store.location import locate
from processes import cells_done, free_port, wait_until
from sleepy import write_sleepy_study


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
    s3fs.S3FileSystem.clear_instance_cache()  # an earlier test had another port
    s3fs.S3FileSystem().mkdir("studies")
    return "s3://studies"


def test_a_killed_run_on_s3_resumes_and_grows(bucket, client, processes, tmp_path):
    store = f"{bucket}/rate.zarr"
    path = write_sleepy_study(tmp_path, 300)
    driver = processes.cdrate("run", path, "--store", store, "--workers", 1, CELL_SECONDS="0.3")
    wait_until(lambda: driver.poll() is not None or cells_done(store))
    with pytest.raises(cdrate.InputError, match="in use by another driver"):
        cdrate.run(path, store, client)
    driver.kill()
    driver.wait()
    assert 0 < (done := cells_done(store)) < 300
    again = processes.cdrate("run", path, "--store", store)
    assert again.wait() == 0 and f"{done} already done" in again.output(), again.output()
    with warnings.catch_warnings(action="ignore"):
        cdrate.open(store).delta.rename("mine").to_zarr(store, mode="a")
    path.write_text(path.read_text().replace("\nn = 100", "\nn = [10, 100]"))
    whole = cdrate.run(path, tmp_path / "whole.zarr", client)
    cdrate.run(path, store, client)
    grown = xr.open_zarr(store).compute()
    same_cells(whole, grown.drop_vars("mine"))
    xr.testing.assert_equal(grown.mine, whole.delta.where(whole.n == 100))
    same_cells(whole, cdrate.merge(tmp_path / "fetched.zarr", [store]))
    assert s3fs.S3FileSystem().ls("studies", refresh=True) == ["studies/rate.zarr"]
    with pytest.raises(cdrate.CdrateError, match="storage failed"):
        run("s3://no-such-bucket/rate.zarr", client)


def test_reading_a_key_on_s3_takes_one_request(bucket, processes):
    folder = locate(f"{bucket}/any.zarr")
    folder.write("key", b"content")
    assert folder.read("key") == b"content"
    (server,) = processes.started
    wait_until(lambda: "GET /studies/any.zarr/key" in server.output())
    assert "HEAD /studies/any.zarr/key" not in server.output()


def test_a_full_disk(client, processes, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
    try:
        store = disk / "rate.zarr"
        path = write_sleepy_study(tmp_path, 300)
        driver = processes.cdrate("run", path, "--store", store, "--workers", 1, CELL_SECONDS="0.3")
        wait_until(lambda: cells_done(store))
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**22))
        assert (
            driver.wait() == 1
            and "No space left" in driver.output()
            and "Traceback" not in driver.output()
        )
        (disk / "filler").unlink()
        same_cells(
            cdrate.run(path, store, client), cdrate.run(path, tmp_path / "whole.zarr", client)
        )
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
