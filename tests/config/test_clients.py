import pytest

from memsieve.config.clients import build_client
from memsieve.config.settings import ClientSettings, DefaultLabels


@pytest.mark.parametrize(
    ("max_trust", "default", "ceiling"),
    [
        (None, None, "known"),
        (None, "trusted", "trusted"),
        (None, "untrusted", "untrusted"),
        ("trusted", "known", "trusted"),
    ],
)
def test_the_ceiling_follows_the_default_labels(max_trust, default, ceiling):
    settings = ClientSettings("KEY", max_trust=max_trust, default_labels=DefaultLabels(default))
    client = build_client("app", settings)
    assert (client.max_trust, client.default_labels.source_trust) == (ceiling, default)


def test_a_key_fixes_its_identity():
    client = build_client("app", ClientSettings("KEY", "acme", user="u", agent="a", team="t", role="r"))
    assert (client.tenant, client.user, client.agent, client.team, client.role) == (
        "acme",
        "u",
        "a",
        "t",
        "r",
    )
    assert client.permissions == {"read", "write", "delete"}
