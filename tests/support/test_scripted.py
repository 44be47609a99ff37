import httpx
import pytest


def test_queued_answers_come_before_the_standing_one(scripted):
    scripted.always(lambda request: request.json, chunked=True)
    scripted.answer(b"no", 418, headers={"X-Why": "tea"})
    first, second = (httpx.post(f"{scripted.url}/a?b=c", json=[1]) for _ in range(2))
    assert (first.status_code, first.content, first.headers["x-why"]) == (418, b"no", "tea")
    assert second.json() == [1]
    assert [(seen.path, seen.query) for seen in scripted.requests] == [("/a", {"b": ["c"]})] * 2


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ({"hang": True}, httpx.ReadTimeout),
        ({"half": True, "hang": True}, httpx.ReadTimeout),
        ({"half": True}, httpx.RemoteProtocolError),
        ({"drop": True}, httpx.RemoteProtocolError),
    ],
)
def test_faults(scripted, fault, error):
    scripted.answer({"results": []}, **fault)
    with pytest.raises(error):
        httpx.get(scripted.url, timeout=0.1 if fault.get("hang") else 30)
