"""Middleware that admits only this machine's own browser tab, and bounds request sizes."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallybayes.web.uploads import MAX_UPLOAD_BYTES, UPLOAD_LIMIT_TEXT

MAX_QUERY_BYTES = 30_000

_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SecurityMiddleware:
    """Reject foreign and oversized requests before their body is read, and set the CSP."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        port_suffix = "" if port == 80 else f":{port}"
        self._hosts = {f"127.0.0.1{port_suffix}", f"localhost{port_suffix}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        await (self._check_request(scope) or self._app)(scope, receive, send_with_headers)

    def _check_request(self, scope: Scope) -> Response | None:
        """Return the refusal of a request, or None to admit it."""
        headers = Headers(scope=scope)
        host = headers.get("host")
        # Another site may link to the page, but may not embed it or fetch from it.
        is_embedded = (
            headers.get("sec-fetch-site") in ("cross-site", "same-site")
            and headers.get("sec-fetch-dest") != "document"
        )
        origin = headers.get("origin", f"http://{host}")
        if host not in self._hosts or origin != f"http://{host}" or is_embedded:
            return PlainTextResponse("The Host or Origin of this request is not this page.", 403)
        if len(scope["query_string"]) > MAX_QUERY_BYTES:
            text = f"Typed input is limited to {MAX_QUERY_BYTES:,} bytes. Drop a file instead."
            return PlainTextResponse(text, 414)
        if "transfer-encoding" in headers:
            return PlainTextResponse("The request needs a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
            return PlainTextResponse(UPLOAD_LIMIT_TEXT, 413)
        return None
