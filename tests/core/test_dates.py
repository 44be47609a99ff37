from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsieve.core.dates import read_instant

MOMENT = datetime(2026, 3, 14, 15, 4, 5, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2026, 3, 14, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-14T15:04:05Z", "2026-03-14t15:04:05z", " 2026-03-14T15:04:05\r\n", "2026-03-14 15:04:05+00",
        "2026-03-14T08:04:05.000000000-07:00", "2026-03-14 20:34:05+05:30", "2026-03-14 15:04:05 UTC",
        "20260314T150405Z", "20260314150405", 20260314150405, "2026/03/14 15:04:05", "14.03.2026 15:04:05",
        "3/14/2026 3:04:05 PM", "March 14th, 2026 at 3:04:05\u202fpm", "Sat, 14 Mar 2026 15:04:05 GMT",
        "Sat, 14 Mar 2026 10:04:05 -0500", "Sat Mar 14 07:04:05 2026 PST", "2026-03-14 16:04:05 cet",
        "2026-03-14 16:04:05 +0100 CET", "2026-03-14 15:04:05.0 +0000 UTC m=+0.001",
        "2026-03-14 17:04:05 UTC+2",
        "2026-03-14 20:34:05 +0530 IST", "2026-03-14 18:04:05 +0300 +03",
        "2026-03-14T16:04:05+01:00[Europe/Paris]",
        "Sat Mar 14 2026 16:04:05 GMT+0100 (Central European Standard Time)", "2026年3月14日 15:04:05",
        MOMENT, int(MOMENT), int(MOMENT) * 10**3, int(MOMENT) * 10**6, int(MOMENT) * 10**9, str(MOMENT),
        str(int(MOMENT) * 1000), datetime(2026, 3, 14, 16, 4, 5, tzinfo=timezone(timedelta(hours=1))),
        datetime.fromisoformat("2026-03-14T15:04:05"),
    ],
)  # fmt: skip
def test_spellings_of_one_instant(value):
    assert read_instant(value) == read_instant(value, end_of_day=True) == MOMENT


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-14", "2026-3-14", "2026/03/14", "20260314", 20260314, "14/03/2026", "03/14/2026",
        "14-03-2026",
        "14 March 2026", "Mar 14, 2026", "14-MAR-2026", "Saturday, March 14, 2026", date(2026, 3, 14),
    ],
)  # fmt: skip
def test_a_day_runs_from_midnight_to_midnight(value):
    assert read_instant(value) == MIDNIGHT
    assert read_instant(value, end_of_day=True) == MIDNIGHT + 86_400


@pytest.mark.parametrize(
    "value",
    [
        "01/02/2026", "1.2.2026 10:00", "14/03/26", "March 14", "March 2026", "Monday January 2026",
        "2026", 2026,
        "2026-03", "15:04", "now", "tomorrow", "", "2026-02-30", "2026-13-01", "2026-13-01T10:00:00",
        "2026/13/01", "2026-03-14 15:04 IST", "2026-03-14 15:04 XYZ", "2026-03-14+05:00",
        "2026-03-14 15:04+99:00",
        "14 Mar 26 15:04 -0500", 0, -1, 30, True, None, [], {}, float("nan"), float("inf"), 10**400, "9" * 90,
        "2026-03-14T" + "1" * 10**6, "2026-03-14T15:04:05\ud800",
    ],
    ids=lambda value: ascii(value)[:30],
)  # fmt: skip
def test_what_is_partial_or_ambiguous_is_not_guessed(value):
    assert read_instant(value) is None


def test_a_leading_year_or_a_month_name_settles_the_order():
    assert read_instant("2026/01/02") == read_instant("2 Jan 2026") == read_instant("2026-01-02")
    assert read_instant("02/02/2026") == read_instant("2026-02-02")


def test_the_ways_to_say_never_are_in_the_future():
    for never in ("infinity", 253402300799, 253402300799000, "9999-12-31T23:59:59Z"):
        assert read_instant(never) == 253402300799


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from([*"0129-:/.+T Z,", "2026", "Mar", "PM", "UTC", "e", "\x00", "٣"]), max_size=16)
)
def test_junk_never_raises(pieces):
    assert isinstance(read_instant("".join(pieces)), float | None)
