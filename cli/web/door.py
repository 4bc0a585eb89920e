"""Signing in and out. No page but this one's is reached without a session."""

import hmac
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from remit.cli.web.accounts import account_of
from remit.cli.web.rendering import render
from remit.cli.web.site import Site
from remit.store.logins import LINK_LIFE, SESSION_LIFE, Logins

_OWN_PAGE = re.compile(r"(?:/[a-z0-9-]{1,80}){1,4}")
_SECRET = re.compile(r"remit_(?:token|link)_[0-9a-f]{64}")


@dataclass(frozen=True)
class Visit:
    """A request from someone who has signed in."""

    request: Request
    person: str
    csrf: str
    form: dict[str, str]

    @property
    def id(self) -> str:
        return str(self.request.path_params["id"]).lower()

    def number(self, name: str, default: int = 1) -> int:
        given = self.request.query_params.get(name, "")
        return int(given) if re.fullmatch("[1-9][0-9]{0,15}", given) else default


View = Callable[[Visit], Awaitable[Response]]


class Door:
    def __init__(self, site: Site, logins: Logins) -> None:
        self._site, self._logins = site, logins

    def routes(self) -> list[Route]:
        return [
            Route("/login", self._greet),
            Route("/login", self._sign_in, methods=["POST"]),
            self.guarding("/logout", self._sign_out, "POST"),
        ]

    def guarding(self, path: str, view: View, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            session = self._cookie(request, "session")
            if not (person := await self._logins.person(session, _account(request))):
                return redirect(f"/login?{urlencode({'next': _destination(request.url.path)})}")
            csrf = hmac.new(session.encode(), b"csrf", "sha256").hexdigest()
            form = await _form(request) if method == "POST" else {"csrf": csrf}
            if not hmac.compare_digest(form.get("csrf", "").encode(), csrf.encode()):
                raise HTTPException(403, "That page was out of date, and nothing was done.")
            return await view(Visit(request, person, csrf, form))

        return Route(path, endpoint, methods=[method])

    async def _greet(self, request: Request) -> Response:
        """Fetching a link uses nothing up, so a previewer does it no harm."""
        query = request.query_params
        if "code" in query:
            # The code leaves the address before any page is shown at it.
            response: Response = redirect("/login")
            self._set(response, "link", _secret_in(query["code"]), LINK_LIFE)
            return response
        wanted = _destination(query.get("next") or self._cookie(request, "next"))
        code = _secret_in(self._cookie(request, "link"))
        response = render("login", code=code, next=wanted, refused=False)
        if "next" in query:
            # A link is opened in another tab, which must lead on to the same page.
            self._set(response, "next", wanted, LINK_LIFE)
        return response

    async def _sign_in(self, request: Request) -> Response:
        form = await _form(request)
        wanted, secret = _destination(form.get("next", "")), _secret_in(form.get("code", ""))
        if session := await self._logins.sign_in(secret, _account(request)):
            await self._logins.sign_out(self._cookie(request, "session"))
            response: Response = redirect(wanted)
            self._set(response, "session", session, SESSION_LIFE)
            self._set(response, "next")
        else:
            response = render("login", 403, code="", next=wanted, refused=True)
        self._set(response, "link")
        return response

    async def _sign_out(self, visit: Visit) -> Response:
        await self._logins.sign_out(self._cookie(visit.request, "session"))
        response = redirect("/login")
        self._set(response, "session")
        return response

    def _cookie(self, request: Request, purpose: str) -> str:
        return request.cookies.get(self._site.cookie(purpose), "")

    def _set(
        self, response: Response, purpose: str, value: str = "", life: timedelta = timedelta()
    ) -> None:
        """Lax, since a strict cookie is not sent along a link from Slack or mail."""
        name, age = self._site.cookie(purpose), int(life.total_seconds())
        response.set_cookie(
            name, value, age, secure=self._site.secure, httponly=True, samesite="lax"
        )


def redirect(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


def _destination(path: str) -> str:
    """Never another site."""
    return path if _OWN_PAGE.fullmatch(path) and not path.startswith("/log") else "/"


def _secret_in(text: str) -> str:
    """A whole link may be pasted, with whatever was copied around it."""
    match = _SECRET.search(text)
    return match[0] if match else ""


def _account(request: Request) -> str:
    return account_of(request.scope["client"], request.scope["server"])


async def _form(request: Request) -> dict[str, str]:
    """A browser sends every line break as CRLF."""
    fields = parse_qsl((await request.body()).decode(errors="replace"))
    return {name: value.replace("\r\n", "\n") for name, value in fields}
