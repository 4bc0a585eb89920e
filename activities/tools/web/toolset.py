"""The `native-web` toolset."""

from typing import Any
from urllib.parse import urljoin

from remit.activities.sandbox.network import ANY_PUBLIC
from remit.activities.tools.settings import settings
from remit.activities.tools.tool import Context, Output, Preview, Tool, ToolError
from remit.activities.tools.web.exchange import READS, Response, exchange
from remit.activities.tools.web.request import (
    WEB,
    Fetch,
    Request,
    Submit,
    WebSettings,
    build,
    checked_url,
)
from remit.policies.verdicts import Action, Call, Verdict

MAX_REDIRECTS = 10

_REDIRECTS = {301, 302, 303, 307, 308}
_ERROR_CHARS = 4000
# Any other header may be a credential, under whatever name.
_PORTABLE = {"accept", "accept-encoding", "accept-language", "content-type", "range", "user-agent"}


async def _call(method: str, args: Fetch, context: Context) -> Output:
    limits = settings(context, WEB, WebSettings)
    first = request = build(method, args, limits)
    # `network.hosts` does not bound these tools, which rules do. It only opens private hosts.
    hosts = [(*named, "*") for named in context.judge.hosts] or ANY_PUBLIC
    response = await exchange(request, context.sandbox.guard, hosts, limits)
    for _ in range(MAX_REDIRECTS):
        if not _redirects(response):
            break
        if limits.disallow_redirects:
            return _output(request, response, "Redirects are not followed (_disallow_redirects).")
        try:
            following = _redirected(request, response, limits)
            verdict = _judge(following, args, context)
            if verdict.action is Action.DENY:
                raise ToolError(verdict.reason)
            if verdict.action is Action.APPROVE and not (
                context.approved
                and following.host == first.host
                and _rules(verdict) == _rules(_judge(first, args, context))
            ):
                note = f"The redirect needs approval. To ask for it, request {following.url}"
                return _output(request, response, note)
            response = await exchange(following, context.sandbox.guard, hosts, limits)
        except ToolError as error:
            raise ToolError(
                f"{request.method} {request.url} was sent, and answered {response.status} with a"
                f" redirect to {response.headers['location'][:500]}, but: {error}"
            ) from None
        request = following
    if _redirects(response):
        raise ToolError(f"{method} {first.url} was redirected more than {MAX_REDIRECTS} times")
    if response.status >= 400:
        wait = response.headers.get("retry-after")
        raise ToolError(
            f"{request.method} {request.url} answered {response.status}"
            f"{f' (retry after {wait[:40]})' if wait else ''}: {_body(response)[:_ERROR_CHARS]}"
        )
    cut = f"The body is cut at {limits.response_limit} bytes. A Range header may get the rest."
    return _output(request, response, cut if response.cut else "")


def _redirects(response: Response) -> bool:
    return response.status in _REDIRECTS and "location" in response.headers


def _redirected(request: Request, response: Response, limits: WebSettings) -> Request:
    try:
        target = urljoin(str(request.url), response.headers["location"])
    except ValueError as error:
        raise ToolError(f"the URL is not valid: {error}") from None
    following = request._replace(url=checked_url(target, limits))
    headers = request.headers
    if following.origin != request.origin:
        headers = {name: value for name, value in headers.items() if name in _PORTABLE}
    if response.status in (307, 308) or request.method in READS:
        return following._replace(headers=headers)
    if response.status != 303 and request.method != "POST":
        raise ToolError(f"that status does not say whether to send the {request.method} again")
    headers = {name: value for name, value in headers.items() if not name.startswith("content-")}
    return Request("GET", following.url, headers, b"")


def _judge(request: Request, args: Fetch, context: Context) -> Verdict:
    """As the call that the model would have to make to send `request` itself."""
    kept = {"headers", "body"} if request.body else {"headers"}
    given = args.model_dump(mode="json", include=kept, exclude_unset=True)
    tool = f"web_{request.method.lower()}"
    call = Call(toolset=WEB, tool=tool, args=given | {"url": str(request.url)})
    return context.judge.judge(call, context.root)


def _rules(verdict: Verdict) -> set[str]:
    return {f"{verdict.envelope}:{verdict.rule}", *verdict.also_asking}


def _body(response: Response) -> str:
    if "\0" in response.text:
        return "[The body is binary, and is left out.]"
    return response.text.removeprefix("\ufeff")


def _output(request: Request, response: Response, note: str) -> Output:
    value = {"status": response.status, "url": str(request.url)} | ({"note": note} if note else {})
    return Output(value=value | {"headers": dict(response.headers), "body": _body(response)})


def _tool(method: str, description: str) -> Tool[Any]:
    def request(args: Fetch, context: Context) -> Request:
        return build(method, args, settings(context, WEB, WebSettings))

    def screen(args: Fetch, context: Context) -> None:
        request(args, context)

    async def preview(args: Fetch, context: Context) -> Preview:
        built = request(args, context)
        return Preview(summary=f"{method} {built.url}", text=str(built))

    async def run(args: Fetch, context: Context) -> Output:
        return await _call(method, args, context)

    return Tool(
        WEB,
        f"web_{method.lower()}",
        description,
        Fetch if method in READS else Submit,
        run,
        "read" if method in READS else "effect",
        screen=screen,
        preview=preview,
        details="Returns status, url, headers and body. A status of 400 or more is an error.",
    )


TOOLS: tuple[Tool[Any], ...] = (
    _tool("GET", "Fetch a URL."),
    _tool("HEAD", "Fetch the status and headers of a URL, without its body."),
    *(_tool(verb, f"Send an HTTP {verb} request.") for verb in ("POST", "PUT", "PATCH", "DELETE")),
)
