import asyncio
from contextlib import AsyncExitStack

import pytest

from memsieve.config.load import load_settings
from memsieve.config.settings import Retention, Settings, Updates
from memsieve.core.callers import Client, identify
from memsieve.core.errors import ConfigError
from memsieve.core.facts import Terms
from memsieve.core.model import Candidate, Labels
from memsieve.firewall import Inquiry
from memsieve.runtime import open_runtime
from memsieve.trust import fact_index


@pytest.fixture
async def worker(tmp_path, redis_url):
    """Starts what one more process would, over the same Redis."""
    async with AsyncExitStack() as stack:

        async def start(**settings):
            settings = Settings(data_dir=str(tmp_path), redis_url=redis_url, **settings)
            return await stack.enter_async_context(open_runtime(settings, serving=False))

        yield start


def fact(name, text, day, user="u"):
    columns = {"user_id": user, "created_at": 1.7e9 + day * 86_400}
    return Candidate(name, text, {}, columns, vouched=Labels("trusted", "current"))


async def successors(runtime, *candidates):
    inquiry = Inquiry(identify(Client("app"), {}), Terms("up"), runtime.policy, "test")
    return [one.facts.superseded_by for one in await runtime.firewall.judge(inquiry, candidates)]


LISBON, BERLIN = fact("old", "Lives in Lisbon", 1), fact("new", "Lives in Berlin", 2)


async def test_a_steady_retrieval_is_one_command_even_with_a_successor_outside(worker, redis_server):
    runtime, others = await worker(), [fact(f"m{n}", f"Likes tea number {n}", n) for n in range(9)]
    for candidates in ([BERLIN], [LISBON, *others]):
        await successors(runtime, *candidates)
    with redis_server.client() as redis:
        redis.config_resetstat()
        assert await successors(runtime, LISBON, *others) == ["new"] + [None] * 9
        commands = {name: stat["calls"] for name, stat in redis.info("commandstats").items()}
    assert commands == {"cmdstat_hmget": 1, "cmdstat_config|resetstat": 1}


async def test_one_worker_learns_at_once_what_another_saw(worker):
    one, other = await worker(), await worker()
    assert await successors(one, LISBON) == [None]
    await successors(other, BERLIN)
    assert await successors(one, LISBON) == ["new"]


async def test_rivals_that_are_seen_at_the_same_moment(worker):
    one, other = await worker(), await worker()
    olds = [fact(f"old{n}", "Lives in Lisbon", 1, f"u{n}") for n in range(30)]
    news = [fact(f"new{n}", "Lives in Berlin", 2, f"u{n}") for n in range(30)]
    await asyncio.gather(
        *(
            successors(runtime, row)
            for pair in zip(olds, news, strict=True)
            for runtime, row in zip((one, other), pair, strict=True)
        )
    )
    assert await successors(one, *olds) == [row.id for row in news]


async def test_a_forged_date_stays_disbelieved_once_it_has_passed(worker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 1.7e9 + 1.5 * 86_400)
        await successors(await worker(), BERLIN)
    assert await successors(await worker(), LISBON, BERLIN) == [None, None]


async def test_stored_growth_is_bounded(worker, monkeypatch):
    monkeypatch.setattr(fact_index, "NOTE_BUCKETS", 4)
    monkeypatch.setattr(fact_index, "POSTING_BUCKETS", 8)
    runtime, sizes = await worker(retention=Retention(facts=32)), []
    for batch in range(1, 5):
        await successors(
            runtime, *(fact(f"m{batch}{n:03}", "Lives in Oslo", 1, f"u{batch}{n:03}") for n in range(200))
        )
        sizes.append(
            sum([len(value) async for page in runtime.store.scan("default", "facts") for _, value in page])
        )
    assert 0 < sizes[-1] < 1.05 * sizes[0]
    await successors(runtime, BERLIN)
    assert await successors(runtime, LISBON) == ["new"]


async def test_guessing_can_be_turned_off(worker):
    assert await successors(await worker(updates=Updates(guess=False)), LISBON, BERLIN) == [None, None]


@pytest.mark.parametrize(
    ("slot", "message"),
    [
        ("{}", "either `key` or `pattern`"),
        ("{key: a, pattern: b}", "either `key` or `pattern`"),
        ("{pattern: '(?P<value>a'}", "RE2"),
        ("{pattern: 'plan (.+)'}", "group named `value`"),
        ("{pattern: '(?P<value>a)', value: b}", "`value` goes with `key`"),
    ],
)
def test_a_mistaken_slot_is_named(tmp_path, slot, message):
    path = tmp_path / "memsieve.yaml"
    path.write_text(f"updates:\n  slots:\n    plan: {slot}\n")
    with pytest.raises(ConfigError, match=message):
        load_settings(path)
