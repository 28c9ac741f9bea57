"""The console's pages. All are one empty frame, which its script fills from the API."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from steadrun.server.console import assets

PATHS = ("/", "/inbox", "/runs/{id}", "/compare", "/providers", "/memory", "/tools")

pages = APIRouter(include_in_schema=False)


async def page() -> Response:
    return HTMLResponse(assets.served_page())


for path in PATHS:
    pages.get(path)(page)


@pages.get("/console.js")
async def script() -> Response:
    return Response(assets.script(), media_type="text/javascript")


@pages.get("/console.css")
async def style() -> Response:
    return Response(assets.style(), media_type="text/css")
