"""Learning-rate schedules."""

from cdrate.cd.schedules.built_in import Logarithmic, Power, StepDecay
from cdrate.cd.schedules.contract import Schedule

SCHEDULES: dict[str, type[Schedule]] = {
    schedule.kind: schedule for schedule in (Power, Logarithmic, StepDecay)
}
