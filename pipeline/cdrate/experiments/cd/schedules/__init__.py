"""Learning-rate schedules."""

from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.schedules.logarithmic import Logarithmic
from cdrate.experiments.cd.schedules.power import Power
from cdrate.experiments.cd.schedules.step import StepDecay

SCHEDULES: dict[str, type[Schedule]] = {
    schedule.kind: schedule for schedule in (Power, Logarithmic, StepDecay)
}
