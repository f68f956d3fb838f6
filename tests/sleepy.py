"""A CD study that lasts, but costs no CPU. It sleeps where CELL_SECONDS is set: once for all
the seeds that are computed together.
"""

from builders import write_study

SLEEPY_SCHEDULE = """
import os, time

def sleepy(t):
    if t == 1 and "CELL_SECONDS" in os.environ:
        with open(os.environ.get("CELL_LOG", os.devnull), "a") as log:
            print(os.environ.get("SLURM_JOB_ID"), file=log)
        time.sleep(float(os.environ["CELL_SECONDS"]))
    return 200 / (t + 50)
"""


def write_sleepy_study(folder, seeds, n=100):
    (folder / "sleepy.py").write_text(SLEEPY_SCHEDULE)
    grid = {"n": n, "m": 2, "seeds": seeds}
    return write_study(
        folder / "study.toml", grid=grid, schedules={"own": "sleepy.py:sleepy"}, spot_checks=False
    )
