"""The `mem0` fixture: the real Mem0 library over HTTP, with the faults and old routes that tests need.

    mem0.url, mem0.client(host=proxy)   the server, and the real SDK (`async_client` too)
    mem0.memory, mem0.plant(text, ...)  write behind the proxy's back
    mem0.overwrite(id, data="...")      change a row's payload in the vector store; no history, no new date
    mem0.extract(["fact", ...])         what the language model answers to the next inferred add
    mem0.hold(), .release(), .settle()  keep inferred adds PENDING; finish them; wait for those not held
    mem0.requests                       every call received: method, path, query, headers, body, json
    mem0.api_key = "..."                demand a key (any is taken by default)
    mem0.lagging = True, .catch_up()    deletes are accepted, and the rows stay
    mem0.drops_filters = True           reads return every owner's rows
    mem0.relations = [...]              graph relations, sent with `output_format: v1.1`

Every pair of texts is a little alike, so a search returns all of an owner's rows, ranked by shared words.
As on the hosted service, a verbatim add of an exact repeat stores nothing: `plant` a twin.
"""

import json
import math
import re
import zlib

import msgspec

from memsieve.demo.events import Events
from memsieve.demo.hosted import EVERYONE, HostedApi, Listing, Search, owners_in, paged
from memsieve.demo.local_mem0 import LocalMem0
from memsieve.demo.self_hosted import SelfHostedApi
from tests.support.scripted import ScriptedServer


class WordEmbedder:
    dimensions = 256

    def embed(self, text, memory_action=None):
        counts = [0.0] * (self.dimensions - 1)
        for word in re.findall(r"\w+", text.lower()):
            counts[zlib.crc32(word.encode()) % len(counts)] += 1
        length = math.hypot(*counts) or 1
        # The last component keeps every cosine above Mem0's default thresholds.
        return [count / length for count in counts] + [0.75]

    def embed_batch(self, texts, memory_action=None):
        return [self.embed(text) for text in texts]


class _HoldableEvents(Events):
    held = None

    def run_later(self, event, work):
        if self.held is None:
            super().run_later(event, work)
        else:
            self.held.append((event, work))


class _Hosted(HostedApi):
    """Adds the deprecated routes, and those that today's SDK doesn't call."""

    def __init__(self, owner):
        super().__init__(owner.memory, owner.events)
        self.owner = owner

    def routes(self):
        return {
            "GET /v1/memories/events/": self.all_history,
            **super().routes(),
            "POST /v1/memories/": self.add_v1,
            "POST /v1/memories/search/": self.search_v1,
            "POST /v2/memories/search/": lambda call: self.search(call.body_as(Search)),
            "GET /v1/memories/": lambda call: self.old_list(call, Listing(filters=owners_in(call.query))),
            "POST /v2/memories/": lambda call: self.old_list(call, call.body_as(Listing)),
            "GET /v1/memories/{}/{}/": self.entity_memories,
            "DELETE /v1/entities/{}/{}/": lambda _, kind, name: self.delete_scope({f"{kind}_id": name}),
        }

    def select(self, rows, filters):
        return rows if self.owner.drops_filters else super().select(rows, filters)

    def add_v1(self, call):
        reply = self.add(call)
        if "results" not in reply and call.json.get("async_mode") is False:
            # The worker needs the lock, which this request holds once.
            self.owner.lock.release()
            try:
                self.events.settle()
            finally:
                self.owner.lock.acquire()
            reply = self.events.by_id[reply["event_id"]]
        return self.in_format(call, reply.get("results", [reply]))

    def search_v1(self, call):
        request = msgspec.convert({"filters": owners_in(call.json), **call.json}, Search)
        return self.in_format(call, self.search(request))

    def in_format(self, call, results):
        if call.json.get("output_format") == "v1.1":
            return {"results": results, "relations": self.owner.relations}
        return results

    def old_list(self, call, request):
        if "fields" in call.query:
            request.fields = call.query["fields"].split(",")
        items = self.listing(request)
        return paged(call, items) if "page" in call.query else items

    def entity_memories(self, call, kind, name):
        items = self.listing(Listing(filters={f"{kind}_id": name}))
        kept = ("id", "memory", "metadata", "categories", "created_at", "updated_at")
        rows = [
            {key: item[key] for key in kept} | {"input": self.inputs.get(item["id"], [])} for item in items
        ]
        return paged(call, rows)

    def all_history(self, call):
        ids = dict.fromkeys([*self.inputs, *(row["id"] for row in self.rows())])
        return paged(call, [step for memory_id in ids for step in self.history(memory_id)])


class _SelfHosted(SelfHostedApi):
    def __init__(self, owner):
        super().__init__(owner.memory)
        self.owner = owner

    def read_filters(self, filters):
        return EVERYONE if self.owner.drops_filters else filters


class Mem0(LocalMem0):
    def __init__(self):
        self.llm = ScriptedServer()
        self.llm.always({"error": {"message": "the test queued no extraction"}}, 400)
        super().__init__(WordEmbedder(), llm_url=self.llm.url)
        self.events = _HoldableEvents(self.lock)
        self.hosted, self.self_hosted = _Hosted(self), _SelfHosted(self)
        self._really_delete = self.memory.vector_store.delete
        self.memory.vector_store.delete = self._delete
        self.reset()

    def __exit__(self, *error):
        super().__exit__(*error)
        self.llm.close()

    def reset(self):
        self.events.held = None
        self.settle()
        with self.lock:
            self.api_key, self.lagging, self.drops_filters = None, False, False
            self.requests, self.relations, self._lagging_ids = [], [], set()
            self.llm.clear()
            self.events.by_id.clear()
            self.hosted.inputs.clear()
            self.memory.reset()

    def answer(self, call):
        self.requests.append(call)
        return super().answer(call)

    def client(self, host=None, api_key=None):
        from mem0 import MemoryClient

        return MemoryClient(api_key=api_key or self.api_key or "any-key", host=host or self.url)

    def async_client(self, host=None, api_key=None):
        from mem0 import AsyncMemoryClient

        return AsyncMemoryClient(api_key=api_key or self.api_key or "any-key", host=host or self.url)

    def plant(self, text, user_id="alice", **options):
        """Store a text as it is, and return its id. `options` are those of `Memory.add`."""
        with self.lock:
            return self.memory.add(text, user_id=user_id, infer=False, **options)["results"][0]["id"]

    def overwrite(self, memory_id, **payload):
        """Payload keys are `data` (the text), `user_id`, `created_at`, and metadata flat beside them."""
        with self.lock:
            self.memory.vector_store.update(memory_id, payload=payload)

    def extract(self, facts):
        content = json.dumps({"memory": [{"id": str(n), "text": fact} for n, fact in enumerate(facts)]})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        self.llm.answer({"id": "scripted", "object": "chat.completion", "choices": [choice]})

    def hold(self):
        self.events.held = self.events.held or []

    def release(self):
        with self.lock:
            held, self.events.held = self.events.held or [], None
            for event, work in held:
                self.events.run(event, work)

    def settle(self):
        self.events.settle()

    def catch_up(self):
        with self.lock:
            self.lagging = False
            while self._lagging_ids:
                self._really_delete(self._lagging_ids.pop())

    def _delete(self, vector_id):
        if self.lagging:
            self._lagging_ids.add(vector_id)
        else:
            self._really_delete(vector_id)
