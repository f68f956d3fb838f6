"""The process that hosts a local cluster: `python -m cdrate.engine.local_host WORKERS DASHBOARD MODULE...`.

Workers spawned from here import this module, not the user's script, so that script needs no __main__ guard.
The host ends when its standard input closes, which happens however the driver dies.
"""

import logging
import os
import pickle
import shutil
import sys
import tempfile

from cdrate.engine.hosting import LOOPBACK, private_streams
from cdrate.foundation.collecting import collect_rarely
from cdrate.foundation.processes import end_descendants

collect_rarely()  # in the workers too, which import this module first


def host(workers: int, dashboard: bool, preload: list[str]) -> None:
    lifeline, answers = private_streams()
    scratch = tempfile.mkdtemp(prefix="cdrate-")
    try:
        import dask
        from distributed import Nanny, Security, SpecCluster

        from cdrate.engine.clusters import OWN_CLUSTER_SETTINGS
        from cdrate.engine.security import PrivateScheduler, own_security

        dask.config.set(
            {
                **OWN_CLUSTER_SETTINGS,
                "temporary-directory": scratch,
                "distributed.worker.use-file-locking": False,  # Windows cannot remove an open file
                "logging.distributed": "critical",
            }
        )
        # Otherwise a worker that is restarting 15 s after an earlier death is closed for good, with its next task.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"})
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        security = own_security() or Security.temporary()
        listening = {
            "host": LOOPBACK,
            "protocol": "tls://",
            "security": security,
            "dashboard_address": f"{LOOPBACK}:0",
        }
        of_a_worker = {
            "nthreads": 1,
            "memory_limit": 0,
            "silence_logs": logging.CRITICAL,
            "preload": ["cdrate.engine.serving", *preload],
        }
        cluster = SpecCluster(
            scheduler={
                "cls": PrivateScheduler,
                "options": listening | {"port": 0, "dashboard": dashboard},
            },
            worker={"cls": Nanny, "options": listening | of_a_worker},
            security=security,
            silence_logs=logging.CRITICAL,
        )
        cluster.scale(workers)
        # The keys go through this pipe, which only the driver can read.
        link = cluster.scheduler.dashboard_link
        pickle.dump((cluster.scheduler_address, link, security), answers)
        answers.flush()
        lifeline.read()
    except BrokenPipeError:
        pass
    except Exception as error:
        pickle.dump(repr(error), answers)
        answers.flush()
    finally:
        logging.disable()
        end_descendants()  # they hold nothing that is not committed or repeatable
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    host(int(sys.argv[1]), sys.argv[2] == "True", sys.argv[3:])
