"""Learning-rate schedules."""

from cdrate.schedules.base import Schedule
from cdrate.schedules.logarithmic import Logarithmic
from cdrate.schedules.power import Power
from cdrate.schedules.step import StepDecay

SCHEDULES: dict[str, type[Schedule]] = {schedule.kind: schedule for schedule in (Power, Logarithmic, StepDecay)}
