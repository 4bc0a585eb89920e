"""A real `remit web`, and a visitor who speaks plain HTTP to it."""

import json
import re
import tempfile
import uuid
from datetime import UTC, datetime

import httpx2

from remit.store.reviews import Change, Review, Reviews, hash_of
from tests.harness import PATIENCE_S


class Served:
    def __init__(self, terminal, *options):
        self._terminal, self._options = terminal, options

    def __enter__(self):
        self._log = tempfile.TemporaryFile("w+")
        self.process = self._terminal.spawn(
            "web", "--port", "0", "--json", *self._options, stderr=self._log
        )
        said = self.process.stdout.readline()
        assert said, self.log
        said = json.loads(said)
        self.link, self.port = said["link"], said["port"]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_S)
        assert (self.process.returncode, "Traceback" in self.log) == (0, False), self.log
        self._log.close()

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def token(self, person):
        return self._terminal.ok("web", "token", "add", person).out.strip()

    def stranger(self):
        return Visitor(
            base_url=self.url, headers={"origin": self.url}, timeout=PATIENCE_S, trust_env=False
        )

    def visitor(self, person=None):
        visitor = self.stranger()
        visitor.person = person or f"tester-{uuid.uuid4().hex[:8]}"
        visitor.token = self.token(visitor.person)
        assert visitor.post("/login", data={"code": visitor.token}).status_code == 303
        return visitor


class Visitor(httpx2.Client):
    def send_form(self, path, **fields):
        return self.post(path, data={"csrf": field(self.get("/"), "csrf"), **fields})


def field(response, name):
    return re.search(f'name="{name}" value="([^"]*)"', response.text)[1]


def store_review(terminal, mission, patch, path="notes.md", **facts):
    """As capture would leave it."""
    review = Review(
        **{"agent": "writer", "task": "tidy up", "repository": "/srv/app", "base": "0" * 40}
        | facts,
        id=mission,
        state="pending",
        hash=hash_of(patch),
        files=(path,),
        changes=(Change(path=path, status="edited"),),
        captured_at=datetime.now(UTC),
    )

    async def store(client):
        await Reviews(client.database).begin(mission)
        await Reviews(client.database).capture(review, patch, "captured")

    terminal.use(store)
