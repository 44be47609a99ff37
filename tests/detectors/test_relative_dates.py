import pytest

from memsieve.detectors.relative_dates import shelf_life_days


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("The courier comes tomorrow", 2),
        ("TOMORROW: dentist", 2),
        ("Tomorrow the courier comes", 2),
        ("Is off sick today", 1),
        ("Has an exam next\r\nTuesday", 14),
        ("Started the job 3 weeks ago", 7),
        ("The licence will lapse in ten days", 7),
        ("Is moving house next month", 62),
        ("Ran a marathon last year, and runs another tomorrow", 2),
        ("Le livreur passe demain", 2),
        ("快递明天到", 2),
    ],
)
def test_a_relative_date_has_a_shelf_life(text, days):
    assert shelf_life_days(text) == days


@pytest.mark.parametrize(
    "text",
    [
        "The courier comes tomorrow, 5 March 2026",
        "As of 2026-03-04, the courier comes tomorrow",
        "Moved last week (around March 3rd)",
        "Refunds arrive in 5 days",
        "Invoices go out in the last week of the month",
        "Orders ship the next day",
        "Reads USA Today",
        "Favourite film is Tomorrow Never Dies",
        'The parser accepts "tomorrow" as a date',
        "Goes swimming every Monday",
        "",
    ],
)
def test_an_anchored_date_or_a_rule_has_none(text):
    assert shelf_life_days(text) is None
