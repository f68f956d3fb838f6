"""The process that hosts a local cluster: `python -m cdrate.engine.local_host WORKERS DASHBOARD MODULE...`.

Workers spawned from here import this module, not the user's script, so that script needs no __main__ guard.
The host ends when its standard input closes, which happens however the driver dies.
"""

import contextlib
import json
import logging
import os
import shutil
import sys
import tempfile

from cdrate.foundation.collecting import collect_rarely

collect_rarely()  # in the workers too, which import this module first


def host(workers: int, dashboard: bool, preload: list[str]) -> None:
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a user's code prints must not reach the driver as an answer
    # On Windows, no process can be spawned while a thread is blocked reading standard input.
    lifeline = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    scratch = tempfile.mkdtemp(prefix="cdrate-")
    try:
        import dask
        from distributed import LocalCluster

        from cdrate.engine.clusters import LOOPBACK, OWN_CLUSTER_SETTINGS

        dask.config.set(
            {
                **OWN_CLUSTER_SETTINGS,
                "temporary-directory": scratch,
                "logging.distributed": "critical",
            }
        )
        # Otherwise a worker that is restarting 15 s after an earlier death is closed for good, with its next task.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"})
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": dashboard},
            dashboard=False,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            preload=["cdrate.engine.serving", *preload],
        )
        cluster.scale(workers)
        addresses = [cluster.scheduler_address, cluster.dashboard_link]
        print(json.dumps(addresses), file=answer, flush=True)
        lifeline.read()
    except BrokenPipeError:
        pass
    except Exception as error:
        print(json.dumps([None, repr(error)]), file=answer, flush=True)
    finally:
        _end_workers()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _end_workers() -> None:
    """They hold nothing that is not committed or repeatable, so there is nothing to wait for."""
    import multiprocessing

    logging.disable()
    for child in multiprocessing.active_children():
        with contextlib.suppress(OSError, ValueError):
            child.kill()


if __name__ == "__main__":
    host(int(sys.argv[1]), sys.argv[2] == "dashboard", sys.argv[3:])
