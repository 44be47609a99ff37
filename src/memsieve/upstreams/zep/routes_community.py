"""The routes of Zep's Community Edition, beside those for users that it shares with version 3."""

from memsieve.upstreams.routes import Delete, Harmless, Read
from memsieve.upstreams.zep import reading, writing
from memsieve.upstreams.zep.places import V2
from memsieve.upstreams.zep.reading import read
from memsieve.upstreams.zep.replies import page_of, without_facts
from memsieve.upstreams.zep.rows import FACT, MESSAGE, SESSION_SUMMARY
from memsieve.upstreams.zep.writing import Entries, adding, deleting, updating

_S = V2 + "/sessions/{session}"
_RESULTS = {"results": [{"fact": FACT, "message": MESSAGE, "summary": SESSION_SUMMARY}]}

ROUTES = (
    Read(f"GET {_S}/memory", reading.plain, reading.community_memory),
    Read(f"POST {V2}/sessions/search", reading.community_search, page_of(_RESULTS), search=True),
    read(f"GET {_S}/messages", {"messages": [MESSAGE]}),
    read(f"GET {_S}/messages/{{id}}", MESSAGE),
    read(f"GET {V2}/facts/{{id}}", {"fact": FACT}),
    adding(f"POST {_S}/memory", Entries(MESSAGE, "messages", traced=False), writing.last_in_session),
    updating(f"PATCH {_S}/messages/{{id}}", MESSAGE),
    deleting(f"DELETE {V2}/facts/{{id}}", {"fact": FACT}),
    Delete(f"DELETE {_S}/memory", writing.delete_thread),
    *(
        Harmless(f"GET {path}", spans_owners=True, rewrite=without_facts)
        for path in (_S, f"{V2}/sessions", f"{V2}/sessions-ordered", f"{V2}/users/{{user}}/sessions")
    ),
    Harmless(f"POST {V2}/sessions", "write", spans_owners=True, rewrite=without_facts),
    Harmless(f"PATCH {_S}", "write", spans_owners=True, rewrite=without_facts),
)
