"""Every route of Zep Cloud's version 3, which it serves under `/api/v2`."""

from memsieve.upstreams.routes import (
    ADMINISTRATION,
    BLENDED,
    STEERS,
    UNSEEN,
    Delete,
    Harmless,
    Read,
    Refused,
    refusing,
)
from memsieve.upstreams.zep import contexts, writing
from memsieve.upstreams.zep.clouds import CLOUD_V3
from memsieve.upstreams.zep.places import V2
from memsieve.upstreams.zep.reading import read
from memsieve.upstreams.zep.replies import only_ids, page_of
from memsieve.upstreams.zep.rows import (
    DOCUMENT_SUMMARY,
    EDGE,
    EPISODE,
    MESSAGE,
    NODE,
    OBSERVATION,
    THREAD_SUMMARY,
)
from memsieve.upstreams.zep.writing import Entries, adding, deleting, echoed, message_uuids, updating

_G, _T, _U = V2 + "/graph", V2 + "/threads/{thread}", V2 + "/users/{user}"
_WORDS = CLOUD_V3.words
_OWNERS = ("user/{user}", "graph/{graph}")
_CHANGEABLE = (EDGE, EPISODE, NODE)
_EPISODES = {"episodes": [EPISODE]}
_SUBGRAPH = {"nodes": [NODE], "edges": [EDGE]}
_CONTEXT = contexts.of_thread(f"GET {_T}/context", CLOUD_V3)

ROUTES = (
    _CONTEXT,
    Read(f"POST {_G}/search", contexts.of_search, page_of(contexts.RESULTS), search=True),
    *(
        read(f"POST {_G}/{word}/{owner}", [shape])
        for shape, word in _WORDS.items()
        for owner in _OWNERS
        if shape is not DOCUMENT_SUMMARY or "graph" in owner
    ),
    *(read(f"GET {_G}/episodes/{owner}", _EPISODES) for owner in _OWNERS),
    *(read(f"GET {_G}/{_WORDS[shape]}/{{id}}", shape) for shape in (*_CHANGEABLE, OBSERVATION)),
    read(f"GET {_G}/episodes/{{id}}/mentions", _SUBGRAPH),
    read(f"GET {_G}/node/{{id}}/entity-edges", [EDGE]),
    read(f"GET {_G}/node/{{id}}/episodes", _EPISODES),
    read(f"POST {_G}/node/{{id}}/neighbors", [{"node": NODE, "edges": [EDGE]}]),
    read(f"POST {_G}/subgraph", _SUBGRAPH),
    read(f"GET {_G}/documents/{{document}}/episodes", _EPISODES),
    read(f"GET {_T}/messages", {"messages": [MESSAGE]}),
    read(f"GET {_T}/episodes", _EPISODES),
    read(f"GET {_T}/summary", THREAD_SUMMARY),
    read(f"GET {_U}/node", {"node": NODE}),
    adding(f"POST {_T}/messages", Entries(MESSAGE, "messages"), message_uuids, _CONTEXT),
    adding(f"POST {_T}/messages-batch", Entries(MESSAGE, "messages"), message_uuids, _CONTEXT),
    adding(f"POST {_G}", Entries(EPISODE), echoed(None)),
    adding(f"POST {_G}-batch", Entries(EPISODE, "episodes"), echoed(None)),
    adding(f"POST {_G}/add-fact-triple", Entries(EDGE), echoed("edge")),
    adding(f"POST {_G}/nodes", Entries(NODE, "nodes"), echoed("nodes")),
    *(updating(f"PATCH {_G}/{_WORDS[shape]}/{{id}}", shape) for shape in _CHANGEABLE),
    updating(f"PATCH {V2}/messages/{{id}}", MESSAGE),
    *(deleting(f"DELETE {_G}/{_WORDS[shape]}/{{id}}", shape, CLOUD_V3) for shape in _CHANGEABLE),
    Delete(f"DELETE {_G}/{{graph}}", writing.delete_graph),
    Delete(f"DELETE {_T}", writing.delete_thread),
    Delete(f"DELETE {_U}", writing.delete_user),
    *(
        Harmless(f"GET {path}", spans_owners=True)
        for path in (
            *(_U, f"{_U}/threads", f"{_U}/warm", f"{_G}/list-all", f"{_G}/{{graph}}", f"{_G}/{{graph}}/warm"),
            *(f"{V2}/{path}" for path in ("threads", "users-ordered", "entity-types", "custom-instructions")),
            f"{V2}/user-summary-instructions",
        )
    ),
    *(
        Harmless(name, "write", spans_owners=True)
        for name in (
            *(f"POST {V2}/users", f"POST {V2}/threads", f"POST {_G}/create", f"PUT {V2}/entity-types"),
            *(f"PATCH {_U}", f"PATCH {_G}/{{graph}}"),
        )
    ),
    *(
        Harmless(f"GET {V2}/{path}")
        for path in ("projects/info", "context-templates", "context-templates/{id}")
    ),
    Harmless(f"GET {V2}/tasks/{{id}}", None, rewrite=only_ids),
    Refused(f"POST {_G}/patterns", BLENDED, reads=True),
    Refused(f"POST {_G}/clone", UNSEEN),
    *refusing(f"{V2}/batches/*", UNSEEN),
    *(
        one
        for path in ("context-templates", "custom-instructions", "user-summary-instructions")
        for one in refusing(f"{V2}/{path}/*", STEERS)
    ),
    *(
        one
        for path in ("projects", "user-groups", "abac")
        for one in refusing(f"{V2}/{path}/*", ADMINISTRATION)
    ),
)
