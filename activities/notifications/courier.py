"""Makes one attempt at one notification, and says what is to become of it."""

import asyncio
import base64
import hmac
import time
from datetime import UTC, datetime
from typing import Any

import httpx2

import remit
from remit.activities.keys import Keys, MissingKey
from remit.activities.notifications.notices import body_of, notice_of
from remit.activities.redaction import Redactor
from remit.definitions.hooks import TEST, Hook, is_web_address
from remit.store.events import Events, Fact
from remit.store.hooks import Delivery, Settled
from remit.store.ledger import Ledger

TIMEOUT_S = 10
MAX_ATTEMPTS = 35
"""About a day's worth."""
_LONGEST_PAUSE_S = 3600


class Courier:
    def __init__(self, events: Events, ledger: Ledger, keys: Keys, redactor: Redactor) -> None:
        self._events, self._ledger, self._keys, self._redactor = events, ledger, keys, redactor
        self._http: httpx2.AsyncClient | None = None

    async def attempt(self, hook: Hook, delivery: Delivery) -> Settled | None:
        """None if there is nothing to tell: it warns of an ask that can be answered no more."""
        fact = await self._events.get(delivery.nid) if delivery.nid else None
        if fact and delivery.topic == "ask.expiring" and not await self._is_open(fact):
            return None
        try:
            url = self._keys[hook.url_env] if hook.url_env else hook.url
            secret = self._keys[hook.secret_env] if hook.secret_env else ""
        except MissingKey as missing:
            status = "failed" if delivery.topic == TEST else delivery.status
            why = MissingKey(missing.variable, self._keys.hook_advice)
            return Settled(status, delivery.attempts, str(why))
        if not is_web_address(url):
            return failed(delivery, f"{hook.url_env} does not hold a web address")
        ask = await self._ask_of(fact) if fact else {}
        body = body_of(hook, notice_of(hook, delivery, fact, ask, self._redactor.redact))
        headers = {"content-type": "application/json", "user-agent": f"remit/{remit.__version__}"}
        try:
            headers |= signed(secret, f"msg_{delivery.message.hex}", body) if secret else {}
        except ValueError:
            return failed(delivery, f"{hook.secret_env} starts with whsec_, but is not base64")
        return await self._post(delivery, url, headers, body)

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def _post(
        self, delivery: Delivery, url: str, headers: dict[str, str], body: bytes
    ) -> Settled:
        # Loading the certificates would hold up the worker's event loop.
        self._http = self._http or await asyncio.to_thread(httpx2.AsyncClient, timeout=None)
        try:
            # Streamed and never read, so that the size of the reply is nothing to us.
            async with (
                asyncio.timeout(TIMEOUT_S),
                self._http.stream("POST", url, headers=headers, content=body) as reply,
            ):
                code, wait = reply.status_code, reply.headers.get("retry-after", "")
        except TimeoutError:
            return failed(delivery, f"no answer in {TIMEOUT_S}s")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            why = f"{type(error).__name__}: {str(error)[:4096]}".removesuffix(": ")
            return failed(delivery, self._redactor.redact(why)[:300])
        if 200 <= code < 300:
            return Settled("delivered", delivery.attempts + 1)
        why = f"HTTP {code}" + ": a redirect is not followed" * (300 <= code < 400)
        rest_s = min(int(wait[:9]), _LONGEST_PAUSE_S) if wait.isdecimal() else 0
        return failed(delivery, why, final=code == 410)._replace(rest_s=rest_s)

    async def _ask_of(self, fact: Fact) -> dict[str, Any]:
        if fact.kind == "resolved":
            return (await self._ledger.asks(fact.data["ask"]))[-1].data
        return fact.data if fact.kind == "ask" else {}

    async def _is_open(self, asked: Fact) -> bool:
        # After an outage, the ledger may not say yet that it has expired.
        if datetime.fromisoformat(asked.data["expires_at"]) <= datetime.now(UTC):
            return False
        notes = await self._ledger.notes(asked.mission, "resolved", "ended")
        return not any(n.kind == "ended" or n.data["ask"] == asked.data["id"] for n in notes)


def failed(delivery: Delivery, why: str, final: bool = False) -> Settled:
    attempts = delivery.attempts + 1
    if final or attempts >= MAX_ATTEMPTS or delivery.topic == TEST:
        return Settled("failed", attempts, why)
    return Settled("pending", attempts, why, retry_s=min(2 ** (attempts - 1), _LONGEST_PAUSE_S))


def signed(secret: str, message: str, body: bytes) -> dict[str, str]:
    """The headers of Standard Webhooks. A secret that lacks their prefix is used as it is."""
    key, now = secret.encode(), str(int(time.time()))
    if secret.startswith("whsec_"):
        encoded = secret.removeprefix("whsec_").rstrip("=")
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    digest = hmac.digest(key, f"{message}.{now}.".encode() + body, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": message, "webhook-timestamp": now, "webhook-signature": signature}
