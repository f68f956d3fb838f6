"""A cluster that cdrate starts admits only its owner."""

import urllib.error
import urllib.request

import psutil
import pytest
from distributed import Security

from cdrate.engine.clusters import local_cluster
from cdrate.engine.security import ROLES
from processes import is_refused

PAGES = (
    "/",
    "/status",
    "/sitemap.json",
    "/health",
    "/metrics",
    "/json/identity.json",
    "/info/main/logs.html",
)


def http_status(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return direct.open(address, timeout=20).status
    except urllib.error.HTTPError as error:
        return error.code


def test_a_local_cluster_takes_nothing_from_a_stranger():
    before = set(psutil.Process().children(recursive=True))
    with local_cluster(1, dashboard=True) as connection:
        client = connection.client
        client.wait_for_workers(1)
        ((address, worker),) = client.scheduler_info()["workers"].items()
        assert all(map(is_refused, (client.scheduler.address, address, worker["nanny"])))

        assert http_status(connection.dashboard) == 200
        home = connection.dashboard.rsplit("/", 2)[0]
        assert {http_status(home + page) for page in PAGES} == {404}
        of_worker = f"http://127.0.0.1:{worker['services']['dashboard']}"
        assert {http_status(of_worker + page) for page in PAGES if "sitemap" not in page} == {404}
        started = set(psutil.Process().children(recursive=True)) - before
        assert not any("PRIVATE KEY" in " ".join(each.cmdline()) for each in started)


@pytest.mark.slow
def test_a_users_own_keys_win(monkeypatch):
    own = Security.temporary()
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", own.tls_ca_file)
    for role in ROLES:
        monkeypatch.setenv(
            f"DASK_DISTRIBUTED__COMM__TLS__{role.upper()}__CERT", own.tls_client_cert
        )
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role.upper()}__KEY", own.tls_client_key)
    with local_cluster(1, dashboard=False) as connection:
        assert not is_refused(connection.client.scheduler.address, own)
