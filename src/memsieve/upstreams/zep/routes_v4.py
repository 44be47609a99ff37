"""Every route of Zep Cloud's version 4."""

from memsieve.upstreams.routes import (
    ADMINISTRATION,
    BLENDED,
    RAW,
    STEERS,
    UNSEEN,
    Delete,
    Harmless,
    Read,
    Refused,
    refusing,
)
from memsieve.upstreams.zep import contexts, writing
from memsieve.upstreams.zep.clouds import CLOUD_V4
from memsieve.upstreams.zep.places import V4
from memsieve.upstreams.zep.reading import paged_search, read
from memsieve.upstreams.zep.replies import only_ids, page_of
from memsieve.upstreams.zep.rows import EDGE, EPISODE, HYPEREDGE, MESSAGE, NODE, OBSERVATION, THREAD_SUMMARY
from memsieve.upstreams.zep.writing import Entries, adding, deleting, echoed, updating

_G, _T, _U = V4 + "/graphs/{graph}", V4 + "/threads/{thread}", V4 + "/users/{user}"
_WORDS = CLOUD_V4.words
_CHANGEABLE = (EDGE, EPISODE, NODE, HYPEREDGE)
_CONTEXT = contexts.of_thread(f"GET {_T}/context", CLOUD_V4)

ROUTES = (
    _CONTEXT,
    Read(f"POST {_G}/context", contexts.of_graph, page_of({"results": contexts.RESULTS}), search=True),
    *(
        paged_search(f"POST {_G}/search/{_WORDS[shape]}", shape)
        for shape in (EDGE, EPISODE, NODE, OBSERVATION, THREAD_SUMMARY)
    ),
    *(read(f"POST {_G}/{word}/list", {"items": [shape]}) for shape, word in _WORDS.items()),
    *(read(f"GET {_G}/{_WORDS[shape]}/{{id}}", shape) for shape in (*_CHANGEABLE, OBSERVATION)),
    read(f"POST {_G}/nodes/{{id}}/neighbors", {"items": [{"node": NODE, "edges": [EDGE]}]}),
    read(f"POST {_G}/subgraph", {"nodes": [NODE], "edges": [EDGE]}),
    read(f"GET {_G}/documents/{{document}}/episodes", {"items": [EPISODE]}),
    read(f"GET {_T}/messages", {"items": [MESSAGE]}),
    read(f"GET {_T}/messages/{{id}}", MESSAGE),
    read(f"GET {_T}/episodes", {"items": [EPISODE]}),
    read(f"GET {_T}/summary", THREAD_SUMMARY),
    read(f"GET {_U}/node", NODE),
    adding(f"POST {_T}/messages", Entries(MESSAGE, "messages"), echoed("messages"), _CONTEXT),
    adding(f"POST {_G}/episodes", Entries(EPISODE), echoed("episode")),
    adding(f"POST {_G}/edges", Entries(EDGE, "edges"), echoed("edges")),
    adding(f"POST {_G}/nodes", Entries(NODE, "nodes"), echoed("nodes")),
    adding(f"POST {_G}/hyperedges", Entries(HYPEREDGE), echoed("hyperedge")),
    *(updating(f"PATCH {_G}/{_WORDS[shape]}/{{id}}", shape) for shape in _CHANGEABLE),
    updating(f"PATCH {_T}/messages/{{id}}", MESSAGE),
    *(deleting(f"DELETE {_G}/{_WORDS[shape]}/{{id}}", shape, CLOUD_V4) for shape in _CHANGEABLE),
    Delete(f"DELETE {_G}", writing.delete_graph),
    Delete(f"DELETE {_T}", writing.delete_thread),
    Delete(f"DELETE {_U}", writing.delete_user),
    *(
        Harmless(name, spans_owners=True)
        for name in (
            *(f"GET {path}" for path in (_G, _T, _U, f"{V4}/threads", f"{_U}/summary-instructions")),
            *(f"POST {V4}/{path}" for path in ("users/list", "users/lookup", "threads/lookup", "lookup")),
            *(f"POST {path}" for path in (f"{V4}/graphs/list", f"{V4}/graphs/lookup", f"{_G}/warm")),
            *(
                f"GET {_G}/{path}"
                for path in ("ontology", "instructions", "observation-steering", "content-policy")
            ),
            f"POST {_G}/content-policy/events/list",
        )
    ),
    *(
        Harmless(name, "write", spans_owners=True)
        for name in (
            *(f"POST {V4}/{path}" for path in ("users", "threads", "graphs")),
            *(f"PATCH {_U}", f"PATCH {_G}", f"PUT {_G}/ontology", f"PUT {V4}/project/ontology"),
        )
    ),
    *(Harmless(f"GET {V4}/{path}") for path in ("project", "project/ontology", "context-templates/{id}")),
    Harmless(f"POST {V4}/context-templates/list"),
    Harmless(f"GET {V4}/tasks", spans_owners=True, rewrite=only_ids),
    Harmless(f"GET {V4}/tasks/{{id}}", None, rewrite=only_ids),
    Refused(f"POST {V4}/graphs/query", BLENDED, reads=True),
    Refused(f"GET {_G}/episodes/{{id}}/debug-logs", RAW, reads=True),
    Refused(f"GET {_G}/episodes/{{id}}/ingestion-traces", RAW, reads=True),
    Refused(f"POST {_G}/clone", UNSEEN),
    Refused(f"POST {_G}/hyperedges/{{id}}/edges", UNSEEN),
    Refused(f"DELETE {_G}/hyperedges/{{id}}/edges/{{edge}}", UNSEEN),
    *(
        Refused(f"PUT {path}", STEERS)
        for path in (f"{_G}/instructions", f"{_G}/observation-steering", f"{_U}/summary-instructions")
    ),
    Refused(f"GET {_U}/user-groups", ADMINISTRATION),
    *refusing(f"{V4}/batches/*", UNSEEN),
    *refusing(f"{V4}/context-templates/*", STEERS),
    *refusing(f"{V4}/agents/*", BLENDED),
    *refusing(f"{V4}/trace-connections/*", RAW),
    *(
        one
        for path in ("project", "user-groups", "debug-logs")
        for one in refusing(f"{V4}/{path}/*", ADMINISTRATION)
    ),
)
