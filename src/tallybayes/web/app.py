"""The routes. Handlers that compute are synchronous, so Starlette runs each in its own thread."""

from pathlib import Path
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams, UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tallybayes.errors import InputError
from tallybayes.registry import VERBS, VERBS_BY_NAME, VerbSpec
from tallybayes.reporting.sections import SECTIONS
from tallybayes.web.answers import render_download
from tallybayes.web.forms import parse_options
from tallybayes.web.inputs import PageInput
from tallybayes.web.messages import format_message
from tallybayes.web.pages import (
    REPORT_VERB,
    build_example_query,
    render_index_page,
    render_verb_page,
    select_input_items,
)
from tallybayes.web.security import SecurityMiddleware
from tallybayes.web.suggestions import suggest_question
from tallybayes.web.uploads import MAX_UPLOAD_FILES, UploadStore

_DOWNLOAD_NAMES = ("table.csv", "table.xlsx", "figure.png", "figure.svg", "report.html")


def create_app(port: int, upload_directory: Path) -> Starlette:
    """Return the application, which answers only to `port` on the loopback interface."""
    app = Starlette(
        routes=[
            Route("/", _get_index_page),
            Route("/uploads", _store_upload, methods=["POST"]),
            Route("/suggestion", _get_suggestion),
            Mount("/static", StaticFiles(packages=[("tallybayes.web", "static")])),
            Route("/{verb}", _get_verb_page),
            Route("/{verb}/{file_name}", _get_download),
        ],
        middleware=[Middleware(SecurityMiddleware, port=port)],
        exception_handlers={InputError: _render_input_error},
    )
    app.state.store = UploadStore(upload_directory)
    return app


def render_first_example() -> None:
    """Render one page and discard it, so that the libraries are loaded before the first request."""
    render_verb_page(VERBS[0], QueryParams(build_example_query(VERBS[0].name)), UploadStore(Path()))


def _render_input_error(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400)


def _get_verb(request: Request) -> VerbSpec:
    if verb := VERBS_BY_NAME.get(request.path_params["verb"]):
        return verb
    raise HTTPException(404)


def _get_index_page(_: Request) -> Response:
    return HTMLResponse(render_index_page())


def _get_verb_page(request: Request) -> Response:
    verb, store = _get_verb(request), request.app.state.store
    return HTMLResponse(render_verb_page(verb, request.query_params, store))


def _get_download(request: Request) -> Response:
    verb, file_name = _get_verb(request), request.path_params["file_name"]
    if file_name not in _DOWNLOAD_NAMES:
        raise HTTPException(404)
    query = request.query_params
    page_input = PageInput.from_query(query, request.app.state.store)
    try:
        options = parse_options(verb, query)
        if file_name == "report.html" and verb.name in SECTIONS:
            options = parse_options(REPORT_VERB, query) | {"include": verb.name}
            verb = REPORT_VERB
        content = render_download(page_input.call_verb(verb, options), file_name, query)
    except InputError as error:
        raise InputError(format_message(verb, page_input, str(error))) from None
    disposition = f'attachment; filename="{file_name}"'
    return Response(
        content, media_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


async def _store_upload(request: Request) -> Response:
    """Store the files, and redirect to the question that suits them."""
    store: UploadStore = request.app.state.store
    async with request.form(max_files=MAX_UPLOAD_FILES, max_fields=1) as form:
        files = [
            (item.filename, item.file)
            for item in form.getlist("files")
            if isinstance(item, UploadFile) and item.filename
        ]
        if not files:
            raise InputError("Choose at least one file.", "data")
        token = await run_in_threadpool(store.add_upload, files)
    return RedirectResponse(f"/suggestion?input=file&upload={token}", 303)


def _get_suggestion(request: Request) -> Response:
    """Redirect to the question that suits the data."""
    query = request.query_params
    page_input = PageInput.from_query(query, request.app.state.store)
    verb_name, options = suggest_question(page_input, query)
    items = [*select_input_items(query), *options.items()]
    return RedirectResponse(f"/{verb_name}?{urlencode(items, doseq=True)}", 303)
