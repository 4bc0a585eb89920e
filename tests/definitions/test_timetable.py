from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.definitions.timetable import Timetable
from remit.policies.problems import Invalid

NOW = datetime(2027, 1, 1, 12, tzinfo=UTC)
FIELD = st.text("0123457*/,-#LW", min_size=1, max_size=5) | st.sampled_from(["*", "1", "mon"])


@pytest.mark.parametrize(
    ("cron", "after", "due"),
    [
        ("@daily", "2027-01-01T12:00Z", "2027-01-02T05:00Z"),
        (" 0\t9  * * MON-fri ", "2027-01-01T14:00Z", "2027-01-04T14:00Z"),
        ("0 9 20 * sun", "2027-01-01T12:00Z", "2027-01-03T14:00Z"),
        # 02:30 does not exist that night, and 01:30 comes twice on the other.
        ("30 2 * * *", "2027-03-14T00:00Z", "2027-03-14T07:00Z"),
        ("30 1 * * *", "2027-11-07T05:30Z", "2027-11-08T06:30Z"),
        ("30 1 * * *", "2027-11-07T06:10Z", "2027-11-08T06:30Z"),
    ],
)
def test_a_cron_line_is_due_as_cron_has_it(cron, after, due):
    timetable = Timetable.read(cron, None, "america/new_york", NOW)
    assert timetable.after(datetime.fromisoformat(after)) == datetime.fromisoformat(due)


@given(st.integers(1, 10**6), st.floats(0, 10**8))
def test_an_interval_keeps_its_beat_however_late_it_is_asked(every, late):
    moment = NOW + timedelta(seconds=late)
    due = Timetable(every_s=every, start=NOW).after(moment)
    assert moment < due <= moment + timedelta(seconds=every)
    assert (due - NOW).total_seconds() % every == 0


@given(st.lists(FIELD, min_size=2, max_size=2))
def test_any_line_is_refused_or_comes_due(days):
    try:
        timetable = Timetable.read(f"0 0 {days[0]} * {days[1]}", None, "UTC", NOW)
    except Invalid:
        return
    assert timetable.after(NOW) > NOW
