"""Learning-rate schedules."""

from cdrate.cd.schedules.contract import Schedule
from cdrate.cd.schedules.logarithmic import Logarithmic
from cdrate.cd.schedules.power import Power
from cdrate.cd.schedules.step import StepDecay

SCHEDULES: dict[str, type[Schedule]] = {
    schedule.kind: schedule for schedule in (Power, Logarithmic, StepDecay)
}
