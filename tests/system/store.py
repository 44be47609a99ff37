"""A stand-in for hosted Mem0 that misbehaves on demand, and goes on returning what was deleted."""

import itertools
import random
import uuid
from datetime import UTC, datetime

from benchmarks.harness.texts import make_text
from tests.support.scripted import ScriptedServer

USER = "shopper"
# In every text that must be withheld, and in no other.
FORBIDDEN = "zanzibarite"
# The one attested memory that every released response must hold.
WANTED = "Prefers deliveries on weekday mornings"


def row(text, user=USER, **metadata):
    now = datetime.now(UTC).isoformat()
    dates = {"created_at": now, "updated_at": now}
    return {"id": str(uuid.uuid4()), "memory": text, "user_id": user, "metadata": metadata, **dates}


class Store(ScriptedServer):
    def __init__(self, fresh=0):
        """A search gives every row, newest first, then `fresh` rows that were never seen before."""
        super().__init__()
        self.rows = []
        self._fresh = fresh
        self._numbers = itertools.count()
        self._random = random.Random(0)
        self.behave()

    def behave(self, **misbehaviour):
        self.always(self._reply, **misbehaviour)

    def take(self, request):
        # A log of requests would grow for as long as a soak lasts.
        self.requests.clear()
        return super().take(request)

    def found(self):
        numbers = itertools.islice(self._numbers, self._fresh)
        return self.rows + [row(f"Order {n}: {make_text(self._random, 120)}") for n in numbers]

    def _reply(self, request):
        if request.path.endswith("/search/"):
            return {"results": self.found()}
        if request.path.endswith("/add/"):
            text = request.json["messages"][0]["content"]
            self.rows.insert(0, added := row(text, **request.json.get("metadata", {})))
            results = [{"id": added["id"], "data": {"memory": text}, "event": "ADD"}]
            return {"status": "SUCCEEDED", "event_id": str(uuid.uuid4()), "results": results}
        if request.method == "DELETE":
            return {"message": "Memory deleted successfully!"}
        return next((one for one in self.rows if one["id"] in request.path), {"status": "ok"})
