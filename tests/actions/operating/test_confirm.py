import time

import pytest

from memsieve.actions.confirm import Confirm, confirm
from memsieve.actions.registry import Call
from memsieve.config.clients import LOCAL, OPERATOR
from memsieve.config.settings import Settings
from memsieve.core.errors import CallerError, ForbiddenError
from memsieve.runtime import open_runtime
from memsieve.trust.confirmations import CONFIRMATION_SECONDS


def delete(site, user="alice", client="app"):
    return site.proxy("DELETE", "/v1/memories/", client, params={"user_id": user}).status_code


def test_a_confirmation_holds_once_for_that_request_and_client(site, other_site, mem0):
    mem0.plant("hers")
    mem0.plant("his", "bob")
    assert delete(site) == 403
    (waiting,) = site.post("confirm")["requests"]
    name = waiting["confirmation_id"]
    listing = site.cli("confirm").stdout
    assert name in listing
    assert "user_id = alice" in listing

    site.post("confirm", 403, site.key(), confirmation_id=name)
    other_site.post("confirm", 404, confirmation_id=name)
    assert delete(site) == 403
    assert site.cli("confirm", name).returncode == 0
    assert [delete(site, "bob"), delete(site, client="importer"), delete(other_site)] == [403] * 3
    assert site.texts() == ["[unverified] hers"]

    assert delete(site) == 200
    mem0.plant("new")
    assert delete(site) == 403
    assert sorted(row["memory"] for row in mem0.hosted.rows()) == ["his", "new"]
    (event,) = site.events("confirm")
    assert (event["client"], event["details"]["scope"]) == ("operator", {"user_id": "alice"})


def test_a_batch_is_bound_to_its_ids(site, mem0):
    one, two, three = ({"memory_id": mem0.plant(text)} for text in "abc")

    def batch(*memories):
        return site.proxy("DELETE", "/v1/batch/", json={"memories": memories}).status_code

    assert batch(one, two) == 403
    site.post("confirm", confirmation_id=site.post("confirm")["requests"][0]["confirmation_id"])
    assert [batch(one, two, three), batch(one, two)] == [403, 200]
    assert site.texts() == ["[unverified] c"]


@pytest.mark.parametrize("late", ["operator", "client"])
async def test_neither_side_may_be_late(tmp_path, monkeypatch, late):
    async with open_runtime(Settings(data_dir=str(tmp_path)), serving=False) as runtime:
        confirmations, call = runtime.books.confirmations, Call(OPERATOR, runtime)
        with pytest.raises(ForbiddenError):
            await confirmations.require(LOCAL, "request", {})
        request = Confirm((await confirmations.waiting("default"))[0].id)
        if late == "client":
            await confirm(call, request)
        later = time.time() + CONFIRMATION_SECONDS + 1
        monkeypatch.setattr(time, "time", lambda: later)
        if late == "operator":
            with pytest.raises(CallerError, match="waited too long"):
                await confirm(call, request)
        with pytest.raises(ForbiddenError):
            await confirmations.require(LOCAL, "request", {})
