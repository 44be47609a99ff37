"""Every route in an SDK's source is classed: as governed, harmless or refused."""

import re
import sys
from pathlib import Path

import pytest

from memsieve.upstreams.kinds import KINDS
from memsieve.upstreams.router import Router
from tests.support.older_sdks import older_python

FERN = r'httpx_client\.(?:request|stream)\(\s*f?"(?P<path>[^"]+)",\s*method="(?P<method>\w+)"'
PINECONE_10 = r'\.(?P<method>get|post|put|patch|delete)\(\s*f?"(?P<path>/[^"]*)"'
PINECONE_7 = (
    r'"endpoint_path": "(?P<path>[^"]+)",\s*"operation_id": "\w+",\s*"http_method": "(?P<method>\w+)"'
)


def pinecone_base(file):
    name = file.as_posix()
    if "assistant" in name:
        return "/assistant"
    return "/idx/x" if re.search(r"db_data/|(^|/)(index|grpc)/|async_index|documents", name) else ""


# The kind, the package, whether it is in the older environment, how its calls look, and their base.
SDKS = {
    "zep-cloud 4": ("zep", "zep_cloud", False, FERN, lambda _: "/api/v4/", 150),
    "zep-cloud 3": ("zep", "zep_cloud", True, FERN, lambda _: "/api/v2/", 90),
    "zep-python 2": ("zep", "zep_python", False, FERN, lambda _: "/api/v2/", 18),
    "pinecone 10": ("pinecone", "pinecone", False, PINECONE_10, pinecone_base, 90),
    "pinecone 7": ("pinecone", "pinecone", True, PINECONE_7, pinecone_base, 45),
}


def router_of(kind):
    return Router((route.name, route) for api in KINDS[kind].apis for route in api.routes)


@pytest.mark.parametrize("sdk", SDKS)
def test_every_route_of_the_sdk_is_classed(sdk):
    kind, package, is_older, pattern, base_of, fewest = SDKS[sdk]
    environment = Path(older_python()).parents[1] if is_older else Path(sys.prefix)
    (folder,) = environment.glob(f"lib/*/site-packages/{package}")
    calls = {
        (call["method"].upper(), base_of(file.relative_to(folder)) + re.sub(r"\{[^}]*\}", "x", call["path"]))
        for file in folder.rglob("*.py")
        for call in re.finditer(pattern, file.read_text())
    }
    router = router_of(kind)
    assert len(calls) >= fewest
    assert sorted(call for call in calls if router.find(*call) is None) == []


@pytest.mark.parametrize("kind", KINDS)
def test_no_route_hides_another(kind):
    router = router_of(kind)
    routes = [route for api in KINDS[kind].apis for route in api.routes if "*" not in route.name]
    assert [
        one.name for one in routes if router.find(*re.sub(r"\{\w+\}", "x", one.name).split())[0] is not one
    ] == []


@pytest.mark.parametrize(
    ("upstream", "call"),
    [
        ("pinecone", "POST /idx/docs/bulk/imports"),
        ("pinecone", "GET /assistant/assistants/helper"),
        ("pinecone", "POST /idx/docs/unheard-of"),
        ("zep", "POST /api/v4/graphs/query"),
        ("zep", "GET /api/v4/agents/a/context"),
        ("zep", "POST /api/v2/graph/patterns"),
    ],
)
def test_a_refused_route_is_403_in_the_stores_shape_and_names_the_setting(
    hosted, pinecone, zep, upstream, call
):
    response = hosted.http(*call.split(), upstream=upstream)
    assert (response.status_code, pinecone.requests, zep.requests) == (403, [], [])
    assert f"upstreams.{upstream}.allow_routes" in response.json()["error"]["message"]
