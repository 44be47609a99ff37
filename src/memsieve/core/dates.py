"""Dates as stores and people write them. One that is unreadable, partial or ambiguous is `None`."""

import re
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache

from dateutil import parser

DAY = 86_400.0

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).replace(tzinfo=None)
_LONGEST = 96
# A smaller number is more likely a year, a duration or a flag than a time before 1973.
_FEWEST_SECONDS = 1e8
# Just past the year 9999, which stores use for "never". A larger number is in a finer unit.
_MOST_SECONDS = 2.6e11
_INFINITIES = {"infinity": 253_402_300_799.0, "-infinity": -62_135_596_800.0}
# Two stand-ins for missing parts. A part that was written comes out the same from both.
_STAND_INS = (_EPOCH.replace(2000, 1, 1, 0), _EPOCH.replace(2004, 3, 15, 1))
# IST and AST are left out: each names several zones in wide use. CST is RFC 2822's.
_ZONES = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "PDT MST", -6: "MDT CST", -5: "CDT EST", -4: "EDT",
    -3: "BRT ADT", 0: "Z UT UTC GMT WET", 1: "CET BST WEST WAT MEZ", 2: "CEST EET SAST MESZ",
    3: "EEST MSK EAT", 8: "HKT SGT AWST", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT",
    12: "NZST", 13: "NZDT",
}  # fmt: skip
_ZONE_HOURS = {name: hours for hours, names in _ZONES.items() for name in names.split()}

_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?([eE]\+?[0-9]{1,2})?")
_COMPACT = re.compile(r"(19|20)[0-9]{6}([0-9]{4}|[0-9]{6})?")
_YEAR = re.compile(r"(?<![0-9:+])([0-9]{4})(?:[0-9]{4}T|(?![0-9]))")
_YEAR_FIRST = re.compile(r"[0-9]{4}")
_HAS_TIME = re.compile(r"[0-9]:[0-9]|[0-9]T[0-9]|[0-9] ?[AP]\.?M|[0-9]H")
# After an offset: Go's zone name and monotonic clock, JavaScript's and Java's zone names.
_AFTER_OFFSET = re.compile(
    r"(:[0-9.,]+ ?(?:[-+][0-9:]{2,5}|Z))(?: [A-Z]+| [-+][0-9]+| ?[(\[].*[)\]])?( M=.*)?$"
)
# dateutil reads GMT+2 as POSIX does, two hours behind. Everyone else means ahead.
_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[-+][0-9])")
_CJK_DATE = re.compile(r"([0-9]{4}) ?[年년] ?([0-9]{1,2}) ?[月월] ?([0-9]{1,2}) ?[日일]")


def read_instant(value: object, *, end_of_day: bool = False) -> float | None:
    """Seconds since the epoch. With no zone, a time is UTC.

    A date with no time is the midnight that begins it, or with `end_of_day` the one that ends it.
    """
    if isinstance(value, str):
        # `fromisoformat` takes any character between date and time, and so misreads `2026-01-02+05:00`.
        if 10 < len(value) < _LONGEST and value[10] in "T " and value[4] == "-":
            try:
                moment = datetime.fromisoformat(value)
            except ValueError:
                pass
            else:
                return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
        value = value.strip()
        return _read_text(value, end_of_day) if len(value) <= _LONGEST else None
    if isinstance(value, bool):
        return None
    if isinstance(value, int | float):
        return _read_number(value, end_of_day)
    if isinstance(value, datetime):
        return _seconds(value)
    if isinstance(value, date):
        return (value - _EPOCH.date()).days * DAY + end_of_day * DAY
    return None


def _seconds(moment: datetime) -> float:
    return (moment if moment.utcoffset() is not None else moment.replace(tzinfo=UTC)).timestamp()


def _read_number(number: float, end_of_day: bool) -> float | None:
    if not 0 < number < _MOST_SECONDS * 1e9:
        return None
    if isinstance(number, int) and _COMPACT.fullmatch(digits := str(number)):
        return _read_text(f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}T{digits[8:]}".rstrip("T"), end_of_day)
    if number < _FEWEST_SECONDS:
        return None
    return next(number / unit for unit in (1, 10**3, 10**6, 10**9) if number < _MOST_SECONDS * unit)


@lru_cache(maxsize=4096)
def _read_text(text: str, end_of_day: bool) -> float | None:
    if _NUMBER.fullmatch(text):
        return _read_number(int(text) if text.isdigit() else float(text), end_of_day)
    if text.lower() in _INFINITIES:
        return _INFINITIES[text.lower()]
    try:
        if len(text) == 10 and text[4] == "-" == text[7]:
            return read_instant(date.fromisoformat(text), end_of_day=end_of_day)
        text = " ".join(_CJK_DATE.sub(r"\1-\2-\3 ", text).upper().split())
        return _read_words(_AFTER_OFFSET.sub(r"\1", _BEFORE_OFFSET.sub("", text)), end_of_day)
    except (ValueError, ArithmeticError):
        return None


def _read_words(text: str, end_of_day: bool) -> float | None:
    # dateutil takes the century of a two-digit year from today's date.
    years = _YEAR.findall(text)
    if not years:
        return None
    first = parser.parse(text, default=_STAND_INS[0], tzinfos=_zone)
    second = parser.parse(text, default=_STAND_INS[1], tzinfos=_zone, dayfirst=not _YEAR_FIRST.match(text))
    if first.date() != second.date() or f"{first.year:04}" not in years:
        return None
    if first.hour != second.hour:
        return _seconds(first) + end_of_day * DAY
    # dateutil makes a time of any number that is left over.
    return _seconds(first) if _HAS_TIME.search(text) and not re.match(r"[0-9-]{10}[-+]", text) else None


def _zone(name: str | None, offset: int | None) -> timezone:
    if name is None:
        return timezone(timedelta(seconds=offset or 0))
    if name not in _ZONE_HOURS or offset not in (None, _ZONE_HOURS[name] * 3600):
        raise ValueError("unknown zone")
    return timezone(timedelta(hours=_ZONE_HOURS[name]))
