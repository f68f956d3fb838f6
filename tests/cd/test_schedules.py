"""The contract of a schedule."""

from pathlib import Path

import numpy as np
import pytest

from cdrate.cd.schedules import SCHEDULES
from cdrate.cd.schedules.reading import parse_schedule


@pytest.mark.parametrize("kind", SCHEDULES)
def test_every_schedule_is_positive_and_reads_back_from_its_identity(kind):
    required = [key for key, field in SCHEDULES[kind].model_fields.items() if field.is_required()]
    schedule = SCHEDULES[kind].parse(dict.fromkeys(required, 3))
    rates = schedule.rates(np.arange(1.0, 50))
    assert (rates > 0).all() and (np.diff(rates) <= 0).all() and rates[-1] < rates[0]
    assert parse_schedule(schedule.identity(), Path()) == schedule
