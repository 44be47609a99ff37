"""A stateful fake of Pinecone: a control plane, and a data plane on a port of its own for each index.

It follows Pinecone's OpenAPI documents and, for documents, the models of SDK 10. Every search ranks
records in the order in which they were first written.
"""

import copy
import json
import operator

from tests.support.fakes import Fake, Refusal, route
from tests.support.proxied import STORE_KEY
from tests.support.scripted import Answer

DEFAULT = "__default__"
_OPERATORS = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$in": lambda value, wanted: value in wanted,
    "$gt": lambda value, wanted: value is not None and value > wanted,
}


def matches(fields, filters):
    def holds(key, condition):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(matches(fields, one) for one in condition)
        tests = condition if isinstance(condition, dict) else {"$eq": condition}
        return all(_OPERATORS[name](fields.get(key), wanted) for name, wanted in tests.items())

    return all(holds(*one) for one in (filters or {}).items())


class _Plane(Fake):
    def authenticate(self, request):
        if request.headers.get("api-key") != STORE_KEY:
            raise Refusal(401, "Invalid API Key")

    def error_body(self, request, refusal):
        return {"error": {"code": "UNKNOWN", "message": refusal.message}, "status": refusal.status}


class Index(_Plane):
    """`kind` is `vectors`, `documents` or `pods`."""

    def __init__(self, kind):
        self.kind = kind
        self.spaces = {}
        self.result_bytes = 4_000_000
        self.ignores_filters = False
        self._lagging = None
        super().__init__()

    def put(self, name, namespace=DEFAULT, values=(0.5, 0.25), **fields):
        """Write behind memsieve's back."""
        self._space(namespace)[name] = {"values": list(values), "fields": fields}

    def fields(self, name, namespace=DEFAULT):
        return self._space(namespace)[name]["fields"]

    def lag(self, lagging=True):
        """Go on answering reads from the records as they are now."""
        self._lagging = copy.deepcopy(self.spaces) if lagging else None

    def _space(self, namespace):
        return self.spaces.setdefault(namespace or DEFAULT, {})

    def _found(self, namespace, filters=None, *, documents=False):
        if documents != (self.kind == "documents"):
            raise Refusal(400, "this index doesn't take that API")
        rows = (self.spaces if self._lagging is None else self._lagging).get(namespace or DEFAULT, {})
        return {k: row for k, row in rows.items() if self.ignores_filters or matches(row["fields"], filters)}

    def _ranked(self, rows, count):
        if not 0 < count <= 10_000:
            raise Refusal(400, "top_k is out of range")
        return [(name, 1 / rank, row) for rank, (name, row) in enumerate(rows.items(), 1)][:count]

    def _bounded(self, result):
        if len(json.dumps(result)) > self.result_bytes:
            raise Refusal(400, "the result is too large")
        return result

    def _paged(self, rows, limit, token):
        start, limit = int(token or 0), int(limit or 100)
        more = {"pagination": {"next": str(start + limit)}} if start + limit < len(rows) else {}
        return dict(list(rows.items())[start : start + limit]), more

    def _vector(self, name, row):
        return {"id": name, "values": row["values"]} | ({"metadata": row["fields"]} if row["fields"] else {})

    def _document(self, name, row, names):
        stored = {**row["fields"], "embedding": row["values"]}
        return {"_id": name} | {key: value for key, value in stored.items() if "*" in names or key in names}

    def _selected(self, namespace, names, filters):
        space = self._space(namespace)
        return [k for k, row in space.items() if (matches(row["fields"], filters) if filters else k in names)]

    @route("POST /query")
    def query(self, request):
        body, found = request.json, []
        rows = self._found(body.get("namespace"), body.get("filter"))
        for name, score, row in self._ranked(rows, body["topK"]):
            match = self._vector(name, row) | {"score": score}
            if not body.get("includeMetadata"):
                match.pop("metadata", None)
            found.append(match if body.get("includeValues") else match | {"values": []})
        envelope = {"results": [], "namespace": body.get("namespace", ""), "usage": {"readUnits": 1}}
        return self._bounded({"matches": found, **envelope})

    @route("GET /vectors/fetch")
    def fetch(self, request):
        (namespace,) = request.query.get("namespace", [""])
        rows = self._found(namespace)
        vectors = {name: self._vector(name, rows[name]) for name in request.query["ids"] if name in rows}
        return {"vectors": vectors, "namespace": namespace, "usage": {"readUnits": 1}}

    @route("POST /vectors/fetch_by_metadata")
    def fetch_by_metadata(self, request):
        if self.kind == "pods" or request.headers.get("x-pinecone-api-version", "") < "2025-10":
            raise Refusal(404, "no such route")
        body = request.json
        rows = self._found(body.get("namespace"), body["filter"])
        rows, more = self._paged(rows, body.get("limit"), body.get("paginationToken"))
        vectors = {name: self._vector(name, row) for name, row in rows.items()}
        return {"vectors": vectors, "namespace": body.get("namespace", ""), "usage": {"readUnits": 1}, **more}

    @route("GET /vectors/list")
    def list_ids(self, request):
        if self.kind == "pods":
            raise Refusal(400, "a pod-based index can't be listed")
        asked = {key: values[0] for key, values in request.query.items()}
        rows = self._found(asked.get("namespace"))
        rows, more = self._paged(rows, asked.get("limit"), asked.get("paginationToken"))
        return {"vectors": [{"id": name} for name in rows], "namespace": asked.get("namespace", ""), **more}

    @route("POST /vectors/upsert")
    def upsert(self, request):
        body = request.json
        if any(len(vector["values"]) != 2 for vector in body["vectors"]):
            raise Refusal(400, "Vector dimension does not match the dimension of the index")
        for vector in body["vectors"]:
            row = {"values": vector["values"], "fields": vector.get("metadata") or {}}
            self._space(body.get("namespace"))[vector["id"]] = row
        return {"upsertedCount": len(body["vectors"])}

    @route("POST /vectors/update")
    def update(self, request):
        body = request.json
        names = self._selected(body.get("namespace"), [body.get("id")], body.get("filter"))
        for name in () if body.get("dryRun") else names:
            self.fields(name, body.get("namespace")).update(body.get("setMetadata", {}))
        return {"matchedRecords": len(names)} if body.get("filter") else {}

    @route("POST /vectors/delete", "POST /namespaces/{namespace}/documents/delete")
    def delete(self, request, namespace=None):
        body = request.json
        namespace = namespace or body.get("namespace")
        if body.get("deleteAll") or body.get("delete_all"):
            self._space(namespace).clear()
        for name in self._selected(namespace, body.get("ids") or (), body.get("filter")):
            del self._space(namespace)[name]
        return {}

    @route("POST /records/namespaces/{namespace}/upsert")
    def upsert_records(self, request, namespace):
        assert request.headers["content-type"] == "application/x-ndjson"
        for record in map(json.loads, request.body.splitlines()):
            name = record.pop("_id" if "_id" in record else "id")
            self._space(namespace)[name] = {"values": [0.5, 0.25], "fields": record}
        return Answer(b"", 201)

    @route("POST /records/namespaces/{namespace}/search")
    def search_records(self, request, namespace):
        body = request.json
        ranked = self._ranked(self._found(namespace, body["query"].get("filter")), body["query"]["top_k"])
        if body.get("rerank"):
            if body["query"]["top_k"] > 100:
                raise Refusal(422, "too many documents to rerank")
            ranked = ranked[: body["rerank"].get("top_n")]
        names, hits = body.get("fields") or ["*"], []
        for name, score, row in ranked:
            fields = {key: value for key, value in row["fields"].items() if "*" in names or key in names}
            hits.append({"_id": name, "_score": score, "fields": fields})
        return self._bounded({"result": {"hits": hits}, "usage": {"read_units": 1}})

    @route("POST /namespaces/{namespace}/documents/upsert")
    def upsert_documents(self, request, namespace):
        for document in (documents := request.json["documents"]):
            name, values = document.pop("_id"), document.pop("embedding", [0.5, 0.25])
            self._space(namespace)[name] = {"values": values, "fields": document}
        return Answer({"upserted_count": len(documents)}, 202)

    @route("POST /namespaces/{namespace}/documents/update")
    def update_documents(self, request, namespace):
        body = request.json
        patch = {**body.get("set_fields", {}), "_remove_fields": body.get("remove_fields", [])}
        named = self._selected(namespace, (), body.get("filter"))
        for document in body.get("documents") or [{"_id": name, **patch} for name in named]:
            fields = self.fields(document.pop("_id"), namespace)
            for key in document.pop("_remove_fields", ()):
                fields.pop(key, None)
            fields.update(document)
        return Answer({}, 202)

    @route("POST /namespaces/{namespace}/documents/search")
    def search_documents(self, request, namespace):
        body = request.json
        ranked = self._ranked(self._found(namespace, body.get("filter"), documents=True), body["top_k"])
        names = body.get("include_fields") or ()
        found = [self._document(name, row, names) | {"_score": score} for name, score, row in ranked]
        return self._bounded({"matches": found, "namespace": namespace, "usage": {"read_units": 1}})

    @route("POST /namespaces/{namespace}/documents/{how}")
    def fetch_or_list_documents(self, request, namespace, how):
        body = request.json
        rows = self._found(namespace, body.get("filter"), documents=True)
        rows = {name: row for name, row in rows.items() if name in (body.get("ids") or rows)}
        rows, more = self._paged(rows, body.get("limit"), body.get("pagination_token"))
        names = body.get("include_fields") or ["*"]
        documents = {name: self._document(name, row, names) for name, row in rows.items()}
        listed = [{"_id": name} for name in rows] if how == "list" else documents
        return {"documents": listed, "namespace": namespace, "usage": {"read_units": 1}, **more}

    @route("POST /describe_index_stats")
    def stats(self, request):
        counts = {name: {"vectorCount": len(rows)} for name, rows in self.spaces.items()}
        return {"namespaces": counts, "dimension": 2, "indexFullness": 0.0, "totalVectorCount": 0}

    @route("GET /namespaces")
    def namespaces(self, request):
        if self.kind == "pods":
            raise Refusal(400, "a pod-based index has no such route")
        return {
            "namespaces": [{"name": name, "record_count": len(rows)} for name, rows in self.spaces.items()]
        }

    @route("DELETE /namespaces/{namespace}")
    def delete_namespace(self, request, namespace):
        self.spaces.pop(namespace, None)
        return {}


class Pinecone(_Plane):
    def __init__(self):
        self.indexes = {}
        # Pinecone gives none, and then an SDK takes https.
        self.scheme = ""
        super().__init__()

    def create(self, name, kind="vectors"):
        self.indexes[name] = Index(kind)
        return self.indexes[name]

    def reset(self):
        while self.indexes:
            self.indexes.popitem()[1].close()
        self.scheme = ""
        self.failing.clear()
        self.requests.clear()

    def close(self):
        self.reset()
        super().close()

    def _described(self, request, name):
        if name not in self.indexes:
            raise Refusal(404, f"Resource {name} not found")
        host = self.scheme + self.indexes[name].url.removeprefix("http://")
        common = {"name": name, "host": host, "status": {"ready": True, "state": "Ready"}}
        common["deletion_protection"] = "disabled"
        place = {"cloud": "aws", "region": "us-east-1"}
        if request.headers.get("x-pinecone-api-version", "") < "2026-07":
            return common | {
                "dimension": 2,
                "metric": "cosine",
                "vector_type": "dense",
                "spec": {"serverless": place},
            }
        schema = {"fields": {"_values": {"type": "dense_vector", "dimension": 2, "metric": "cosine"}}}
        return common | {
            "private_host": host,
            "schema": schema,
            "deployment": {"deployment_type": "managed", **place},
        }

    @route("GET /indexes")
    def list_indexes(self, request):
        return {"indexes": [self._described(request, name) for name in self.indexes]}

    @route("GET /indexes/{name}", "PATCH /indexes/{name}")
    def describe(self, request, name):
        return self._described(request, name)

    @route("POST /indexes", "POST /indexes/create-for-model")
    def create_index(self, request):
        self.create(request.json["name"])
        return Answer(self._described(request, request.json["name"]), 201)

    @route("DELETE /indexes/{name}")
    def delete_index(self, request, name):
        self.indexes.pop(name).close()
        return Answer(b"", 202)
