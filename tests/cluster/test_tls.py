"""A scheduler that demands TLS, reached through Dask's own configuration."""

import subprocess

import cdrate
from builders import run, same_cells, write_study


def test_tls(store, client, processes, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-days",
        "1",
        "-subj",
        "/CN=localhost",
    ]
    subprocess.run(
        ["openssl", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    prefix = "DASK_DISTRIBUTED__COMM__"
    settings = {f"{prefix}TLS__CA_FILE": str(certificate), f"{prefix}REQUIRE_ENCRYPTION": "True"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {
            f"{prefix}TLS__{role}__CERT": str(certificate),
            f"{prefix}TLS__{role}__KEY": str(key),
        }
    _, file = processes.scheduler("--protocol", "tls", **settings)
    processes.worker(file, **settings)
    command = ("run", write_study(tmp_path / "study.toml"), "--store", store, "--scheduler", file)
    refused = processes.cdrate(*command)
    assert "tls://" in file.read_text() and refused.wait() == 2 and "TLS" in refused.output()
    driver = processes.cdrate(*command, **settings)
    assert driver.wait() == 0, driver.output()
    same_cells(cdrate.open(store), run(tmp_path / "whole.zarr", client))
