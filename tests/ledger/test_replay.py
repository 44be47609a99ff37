from msgspec import structs

from memsieve.core.entries import Event
from memsieve.core.policy import compile_policy
from memsieve.ledger.replay import replay
from tests.support.ledgers import TENANT, fill, retrieval, tamper

CURRENT = compile_policy()
NEW = compile_policy("rules: [{id: one, if: {memory.id: m1}, then: {verdict: do_not_use}}]")


async def test_damaged_entries_are_counted_and_the_rest_replayed(store, store_url):
    await fill(store, 3)

    def damage(entries):
        forged = b'{"type":"event","trace_id":"","at":0,"client":"","action":"policy_loaded"}'
        entries += [entries[0]._replace(entry=text) for text in (b"{", forged)]
        entries[2] = entries[2]._replace(entry=entries[2].entry.replace(b"m2", b"m1"))

    await tamper(store, store_url, damage)
    result = await replay(store, TENANT, NEW, CURRENT)
    assert (result.retrievals, result.flipped, result.damaged) == (2, 1, 3)


async def test_recorded_outcomes_count_only_under_the_policy_that_had_the_rule(opened):
    store = await opened()
    worded = compile_policy(
        "rules: [{id: words, if: {memory.text: {$contains: tea}}, then: {verdict: do_not_use}}]"
    )
    details = {"policy": "old", "rules": worded.rule_digests}
    await store.append(TENANT, structs.replace(retrieval("m"), policy="old"))
    await store.append(TENANT, Event("e" * 32, retrieval().at, "memsieve", "policy_loaded", details))
    for policy in ("old", CURRENT.digest, "old"):
        await store.append(TENANT, structs.replace(retrieval("m"), policy=policy))
    result = await replay(store, TENANT, worded, CURRENT)
    assert (result.verdicts, result.flipped, result.not_replayable) == (4, 0, 2)
