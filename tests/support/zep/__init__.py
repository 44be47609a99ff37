"""A stateful fake of Zep: one store, served as version 4, version 3 and the Community Edition.

Its rows follow the SDKs' own models. In place of a language model, each episode gives one fact,
`Noted: TEXT`, between its graph's own node and a new one, and every summary repeats all that it draws on.
Every search ranks rows in the order in which they were made.
"""

from tests.support.fakes import Refusal
from tests.support.proxied import STORE_KEY
from tests.support.zep.community import Community
from tests.support.zep.store import Store
from tests.support.zep.version_3 import Version3
from tests.support.zep.version_4 import Version4


class Zep(Version4, Version3, Community):
    def __init__(self):
        self.store = Store()
        super().__init__()

    def reset(self):
        self.store = Store()
        self.failing.clear()
        self.clear()

    def authenticate(self, request):
        if request.headers.get("authorization") != f"Api-Key {STORE_KEY}":
            raise Refusal(401, "unauthorized")

    def error_body(self, request, refusal):
        if request.path.startswith("/api/v4"):
            return {"error": {"code": "error", "message": refusal.message}}
        return {"message": refusal.message}
