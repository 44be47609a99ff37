import httpx

from tests.support.serve import serve, wait_for

RULES = "rules:\n- id: {}\n  if: {{memory.id: m}}\n  then: {{verdict: do_not_use}}\n"


def test_a_reload_takes_a_good_policy_and_keeps_the_last_over_a_bad_one(tmp_path, redis_url, redis_server):
    policy = tmp_path / "policy.yaml"
    policy.write_text(RULES.format("first"))
    with serve(tmp_path, {"policy": "policy.yaml", "redis_url": redis_url}) as server:

        def reasons():
            body = {"query_text": "q", "candidates": [{"external_memory_id": "m", "text": "t"}]}
            receipt = httpx.post(f"{server.url}/v1/memory/govern", json=body).json()["memory_use_receipt"]
            return receipt["decision_summaries"][0]["reason_codes"]

        assert reasons() == ["first"]
        for spoil, complaint in (
            (lambda: policy.write_text(RULES.format("bad").replace("verdict", "verdikt")), "line 4"),
            (lambda: policy.write_text(""), "it is empty"),
            (policy.unlink, "can't read"),
        ):
            spoil()
            wait_for(lambda complaint=complaint: complaint in server.log, complaint)
            assert reasons() == ["first"]
        policy.write_text(RULES.format("second"))
        wait_for(lambda: reasons() == ["second"], "the reload")

        def changes():
            with redis_server.client() as redis:
                entries = redis.xrange("memsieve:{default}:ledger")
            return sum(b"policy_loaded" in fields[b"entry"] for _, fields in entries)

        wait_for(lambda: changes() == 2, "both policies to be on the ledger")
