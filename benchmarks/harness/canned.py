"""The least ASGI that a canned store needs."""

from collections.abc import Callable


def application(answer: Callable[[dict, bytes], tuple[int, bytes]]):
    """`answer` is given the request's scope and body."""

    async def app(scope, receive, send) -> None:
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        status, reply = answer(scope, body)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    return app
