"""Read a tenant's ledger and prompts with a consumer group, and print one JSON line for each message.

    python examples/stream_consumer.py redis://127.0.0.1:6379/0 --tenant default --name worker-1

Consumers of one group share the messages. A message is acknowledged after it is handled, so one that a
crash interrupts comes again when a consumer of the same name starts.
"""

import argparse
import json
from contextlib import suppress

import redis


def handle(kind: str, trace_id: str, body: dict) -> None:
    """Put your own work here. `trace_id` joins an entry to its prompt."""
    if kind == "prompt":
        summary = {"characters": len(body["prompt_text"])}
    elif body["type"] == "retrieval":
        summary = {"verdicts": {one["memory_id"]: one["verdict"] for one in body["admissions"]}}
    else:
        summary = {"action": body["action"]}
    print(json.dumps({"kind": kind, "trace_id": trace_id, **summary}), flush=True)


def consume(client: redis.Redis, tenant: str, group: str, name: str, *, once: bool) -> None:
    # Each stream, with the field that holds its JSON.
    fields = {f"memsieve:{{{tenant}}}:ledger": "entry", f"memsieve:{{{tenant}}}:prompts": "prompt"}
    for stream in fields:
        try:
            client.xgroup_create(stream, group, id="0", mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise
    # "0" asks for what this consumer took and never acknowledged, and ">" for what is new.
    start = "0"
    while True:
        reply = client.xreadgroup(group, name, dict.fromkeys(fields, start), count=100, block=1000)
        messages = [(stream, *message) for stream, found in reply or [] for message in found]
        for stream, message_id, values in messages:
            # Retention may have dropped a message that was still pending.
            if values:
                handle(fields[stream], values["trace_id"], json.loads(values[fields[stream]]))
            client.xack(stream, group, message_id)
        if not messages:
            if start == ">" and once:
                return
            start = ">"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("redis_url")
    parser.add_argument("--tenant", default="default")
    parser.add_argument("--group", default="example")
    parser.add_argument("--name", default="worker-1")
    parser.add_argument("--once", action="store_true", help="stop when nothing is left")
    options = parser.parse_args()
    with (
        redis.Redis.from_url(options.redis_url, decode_responses=True) as client,
        suppress(KeyboardInterrupt),
    ):
        consume(client, options.tenant, options.group, options.name, once=options.once)
