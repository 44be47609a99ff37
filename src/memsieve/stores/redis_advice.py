"""Which of a Redis node's settings undercut the ledger's promises."""

from collections.abc import Mapping


def advise(info: Mapping[str, str], appendfsync: str | None, replicas: int | None) -> list[str]:
    """`appendfsync` is `None` where CONFIG GET is not allowed."""
    warnings = []
    policy = info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        warnings.append(
            f"Redis has `maxmemory-policy {policy}`, so it may drop entries and records when it is full; "
            "set `noeviction`"
        )
    if info.get("aof_enabled") != "1":
        warnings.append(
            "Redis has `appendonly no`, so a restart loses entries, tombstones and revocations; "
            "set `appendonly yes` and `appendfsync always`"
        )
    elif appendfsync is None:
        warnings.append("Redis doesn't allow CONFIG GET; see for yourself that it has `appendfsync always`")
    elif appendfsync != "always":
        warnings.append(
            f"Redis has `appendfsync {appendfsync}`, so a crash loses the newest entries; set `always`"
        )
    if replicas == 0 and info.get("connected_slaves", "0") != "0":
        warnings.append(
            "with `redis_replicas: 0`, a failover loses the newest entries; leave the setting out"
        )
    limit, used = int(info.get("maxmemory", 0)), int(info.get("used_memory", 0))
    if limit and used > limit * 0.8:
        warnings.append(
            f"Redis uses {used * 100 // limit}% of its `maxmemory`, and once it is full every retrieval is "
            "refused; raise it, or lower `retention.ledger_entries`"
        )
    return warnings
