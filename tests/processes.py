"""Real processes for the fault tests. Only those started here are ever signalled."""

import asyncio
import contextlib
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import distributed
import psutil

import cdrate

TESTS = Path(__file__).parent
ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def cells_done(store):
    try:
        return cdrate.status(store)["done"]
    except cdrate.InputError:
        return 0


def later_seeds_are_done(store):
    """Those that come after seed 7 in every order of work."""
    return cells_done(store) and cdrate.open(store).done.sel(seed=slice(10, None)).all()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening_hosts(members):
    connections = [
        connection
        for member in members
        if is_alive(member)
        for connection in member.net_connections()
    ]
    return {
        connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN
    }


class Processes:
    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *command, cwd=None, **environment):
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd or self.folder,
                env=os.environ | environment,
            )
        process.output = log.read_text
        self.started.append(process)
        return process

    def cdrate(self, *arguments, **environment):
        return self.start(sys.executable, "-m", "cdrate", *arguments, **environment)

    def toy(self, store, **options):
        return self.start(sys.executable, TESTS / "toy.py", store, json.dumps(options))

    def dask(self, *arguments, **options):
        return self.start(sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK, **options)

    def scheduler(self, *options, **environment):
        file = self.folder / "scheduler.json"
        process = self.dask(
            "scheduler", "--port=0", "--scheduler-file", file, *options, **environment
        )
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        return process, file

    def worker(self, file, threads=1, **environment):
        """In an empty folder of its own, so that it sees none of the study's files."""
        home = self.folder / f"worker-{len(self.started)}"
        home.mkdir()
        address = json.loads(file.read_text())["address"]
        options = ("--nthreads", threads, "--no-nanny", "--memory-limit=0")
        return self.dask("worker", address, *options, cwd=home, **environment)

    def end_all(self):
        for process in reversed(self.started):
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()


def is_refused(address, security=None):
    """Whether a server of ours turns away those who lack its keys: with none, with others, and without TLS."""

    async def is_answered(address, **arguments):
        with contextlib.suppress(OSError, TimeoutError):
            async with distributed.rpc(address, connection_args=arguments, timeout=1) as server:
                return await asyncio.wait_for(server.identity(), 5)

    keyless = ssl.create_default_context()
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    others = (security or distributed.Security.temporary()).get_connection_args("client")[
        "ssl_context"
    ]
    others.verify_mode = ssl.CERT_NONE
    tries = [
        (address, {"ssl_context": keyless}),
        (address, {"ssl_context": others}),
        (address.replace("tls:", "tcp:"), {}),
    ]
    return not any(asyncio.run(is_answered(place, **arguments)) for place, arguments in tries)
