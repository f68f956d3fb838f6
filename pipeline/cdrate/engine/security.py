"""Keeping everyone but its owner out of a cluster that cdrate starts."""

import secrets
import ssl
from typing import Any

from distributed import Scheduler, Security
from tornado.httputil import HTTPServerRequest
from tornado.iostream import IOStream, SSLIOStream
from tornado.web import Application

ROLES = ("scheduler", "worker", "client")


def isolate_tls_failures() -> None:
    """Python leaves a broken connection's error in OpenSSL's queue, where it breaks the thread's others.

    This is CPython's issue 148594. It shows with recent versions of OpenSSL, such as conda's.
    """

    def close_and_clear(stream: SSLIOStream) -> None:
        IOStream.close_fd(stream)
        # Making a TLS object empties the queue, for which Python has no call.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), True)

    SSLIOStream.close_fd = close_and_clear  # type: ignore[method-assign, assignment]


def own_security() -> Security | None:
    """Return the TLS settings in Dask's configuration, if they cover a whole cluster."""
    security = Security()
    roles = map(security.get_tls_config_for_role, ROLES)
    return security if all(role["ca_file"] and role["cert"] for role in roles) else None


def worker_variables(security: Security) -> dict[str, str]:
    """Return the environment from which `dask worker` takes its keys. A command line is public."""
    role = security.get_tls_config_for_role("worker")
    settings = {
        "TLS__CA_FILE": role["ca_file"],
        "TLS__WORKER__CERT": role["cert"],
        "TLS__WORKER__KEY": role["key"],
        "REQUIRE_ENCRYPTION": "True",
    }
    return {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}


class PrivateScheduler(Scheduler):
    """Its HTTP port has no TLS, so it serves only a dashboard, and only under a secret path."""

    def __init__(self, *arguments: Any, dashboard: bool = False, **options: Any) -> None:
        self.secret = secrets.token_hex(16)
        options["http_prefix"] = self.secret
        super().__init__(*arguments, dashboard=dashboard, **options)
        application = self.http_application
        find_handler = application.find_handler
        no_pages = Application(log_function=lambda handler: None)

        def find_if_secret(request: HTTPServerRequest, **keywords: Any) -> Any:
            first_part = request.path.lstrip("/").partition("/")[0]
            knows_it = secrets.compare_digest(first_part.encode(), self.secret.encode())
            return (find_handler if knows_it else no_pages.find_handler)(request, **keywords)

        application.find_handler = find_if_secret

    @property
    def dashboard_link(self) -> str:
        server = self.http_server
        return f"http://{server.address}:{server.port}/{self.secret}/status"
