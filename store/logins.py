"""Who may open the inbox: tokens, one-time links and the sessions that they begin."""

import secrets
from datetime import datetime, timedelta

from remit.policies.frozen import Frozen
from remit.store.database import Database
from remit.store.missions import sha256

LINK_LIFE = timedelta(minutes=10)
SESSION_LIFE = timedelta(days=14)

# The token's row is locked, so a revocation either comes first or takes the new session with it.
_SIGN_IN = """
WITH link AS (
    DELETE FROM logins WHERE sha256 = $1 AND kind = 'link' AND expires_at > now() RETURNING person
), token AS (
    UPDATE logins SET used_at = now() WHERE sha256 = $1 AND kind = 'token' RETURNING person, sha256
)
INSERT INTO logins (sha256, kind, person, token, account, expires_at)
SELECT $2, 'session', person, sha256, $3, now() + $4
FROM (SELECT person, NULL AS sha256 FROM link UNION ALL SELECT * FROM token) proof
RETURNING person
"""


class Token(Frozen):
    person: str
    made_at: datetime
    used_at: datetime | None
    sessions: int


class Logins:
    """Each secret is 256 random bits, so a fast hash keeps it as well as a slow one would."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add_token(self, person: str) -> str | None:
        """None if that person has one."""
        token = _secret("token")
        return token if await self._add(token, "token", person, None) else None

    async def add_link(self, person: str) -> str:
        await self._add(code := _secret("link"), "link", person, LINK_LIFE)
        return code

    async def tokens(self) -> list[Token]:
        rows = await self._database.fetch(
            "SELECT person, made_at, used_at, (SELECT count(*) FROM logins session"
            " WHERE token = own.sha256 AND expires_at > now()) AS sessions"
            " FROM logins own WHERE kind = 'token' ORDER BY person"
        )
        return [Token.model_validate(dict(row)) for row in rows]

    async def revoke(self, person: str) -> bool:
        """Their token, links and sessions. False if they had none."""
        query = "DELETE FROM logins WHERE person = $1 RETURNING kind"
        return bool(await self._database.fetch(query, person))

    async def sign_in(self, secret: str, account: str) -> str | None:
        """Trades a token, or uses up a link, for a session that is good from `account` alone."""
        session = _secret("session")
        hashes = _hash(secret), _hash(session)
        if not await self._database.fetch(_SIGN_IN, *hashes, account, SESSION_LIFE):
            return None
        await self._database.fetch("DELETE FROM logins WHERE expires_at < now()")
        return session

    async def person(self, session: str, account: str) -> str | None:
        rows = await self._database.fetch(
            "SELECT person FROM logins"
            " WHERE sha256 = $1 AND kind = 'session' AND account = $2 AND expires_at > now()",
            *(_hash(session), account),
        )
        return rows[0][0] if rows else None

    async def sign_out(self, session: str) -> None:
        query = "DELETE FROM logins WHERE sha256 = $1 AND kind = 'session'"
        await self._database.fetch(query, _hash(session))

    async def _add(self, secret: str, kind: str, person: str, life: timedelta | None) -> bool:
        added = await self._database.fetch(
            "INSERT INTO logins (sha256, kind, person, expires_at)"
            " VALUES ($1, $2, $3, now() + $4) ON CONFLICT DO NOTHING RETURNING kind",
            *(_hash(secret), kind, person, life),
        )
        return bool(added)


def _secret(kind: str) -> str:
    return f"remit_{kind}_{secrets.token_hex(32)}"


def _hash(secret: str) -> str:
    return sha256(secret.encode())
