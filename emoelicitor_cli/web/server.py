"""One process for the page, the API and its OpenAPI page. Nothing in them is loaded from another host."""

import ipaddress
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.conversation import encodable
from modeling_emoelicitor.request import Writer

from .api import api_routes

MAX_REQUEST_BYTES = 1_000_000
STATIC = Path(__file__).with_name("static")
PAGE_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


def build_app(elicit: EmoElicitorPipeline, writer: Writer | None = None, address: str = "127.0.0.1") -> FastAPI:
    app = FastAPIOffline(
        title="EmoElicitor",
        summary="Write, rank and forecast replies.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={RequestValidationError: _name_the_field, HTTPException: _give_the_cause},
    )
    app.include_router(api_routes(elicit, writer))
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    if ipaddress.ip_address(address).is_loopback:
        # A web site could otherwise reach this server, by pointing a name of its own at the loopback address.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", _in_url(address)])

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    return app


def _name_the_field(request: Request, error: RequestValidationError) -> JSONResponse:
    fault = error.errors()[0]
    field, cause = ".".join(map(str, fault["loc"][1:])), fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "json_invalid":
        field, cause = "body", f"It is not JSON: {fault['ctx']['error']}, at character {field}."
    elif not field:
        field, cause = "body", "Send a JSON object, with the header Content-Type: application/json."
    return JSONResponse({"error": encodable(f"{field}: {cause}"), "field": encodable(field)}, 422)


def _give_the_cause(request: Request, error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": encodable(error.detail)}, error.status_code, error.headers)


def _in_url(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port}. Choose another --port or --host. ({error})") from None


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://{_in_url(address)}:{port}"


def make_server(elicit: EmoElicitorPipeline, writer: Writer | None, listener: socket.socket) -> uvicorn.Server:
    """Start it with `run([listener])`."""
    return uvicorn.Server(uvicorn.Config(build_app(elicit, writer, listener.getsockname()[0]), log_level="warning"))
