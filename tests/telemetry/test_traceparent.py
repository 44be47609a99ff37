import pytest

from memsieve.telemetry.traceparent import take_traceparent

TRACE, PARENT = "a1" * 16, "b2" * 8
VALID = f"00-{TRACE}-{PARENT}-01"


def take(*sent):
    pairs = [(name.encode(), value.encode()) for name, value in sent]
    headers = dict(pairs)
    recorded = take_traceparent(headers, pairs)
    return recorded, {name.decode(): value.decode() for name, value in headers.items()}


def test_a_valid_one_is_recorded_and_passed_on_with_all_its_state():
    assert take(("tracestate", "a=1"), ("traceparent", VALID), ("tracestate", "b=2")) == (
        VALID,
        {"traceparent": VALID, "tracestate": "a=1,b=2"},
    )


def test_a_later_versions_fields_are_passed_on_and_not_recorded():
    later = f"01-{TRACE}-{PARENT}-01"
    assert take(("traceparent", f"{later}-more")) == (later, {"traceparent": f"{later}-more"})


@pytest.mark.parametrize(
    "value",
    [
        "",
        "my password is hunter2",
        VALID.upper(),
        VALID[:-1],
        f"{VALID}-more",
        f"{VALID},{VALID}",
        f"ff-{TRACE}-{PARENT}-01",
        f"01-{TRACE}-{PARENT}-01more",
        f"00-{'0' * 32}-{PARENT}-01",
        f"00-{TRACE}-{'0' * 16}-01",
    ],
)
def test_an_invalid_one_goes_with_its_state(value):
    assert take(("traceparent", value), ("tracestate", "a=1"), ("accept", "*")) == (None, {"accept": "*"})


def test_two_are_as_none():
    assert take(("traceparent", VALID), ("traceparent", VALID)) == (None, {})


def test_state_goes_if_it_is_alone_or_not_ascii():
    assert take(("tracestate", "a=1")) == (None, {})
    assert take(("traceparent", VALID), ("tracestate", "a=é")) == (VALID, {"traceparent": VALID})
