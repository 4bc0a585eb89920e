"""What the picker offers for the text ahead of the cursor."""

import asyncio
import re

from remit.cli.beam.files import list_files, matching
from remit.cli.conversations.commands import MISSION, Choice, Command, Menu
from remit.cli.conversations.conversation import Conversation
from remit.cli.views import when
from remit.store.conversations import Session

COMMANDS = (
    MISSION,
    Command("new", "[AGENT]", "Start a new conversation"),
    Command("sessions", "[ID]", "Reopen one of this workspace's conversations"),
    Command("external-diff", "", "Review the patches of write runs"),
    Command("close", "", "End this conversation for good"),
    Command("help", "", "Show the keys"),
    Command("quit", "", "Leave. The conversation goes on"),
)
_FILES_OFFERED = 50


class Completion:
    """What it has read is kept for as long as one command or path is being typed."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._menu: asyncio.Task[Menu] | None = None
        self._files: asyncio.Task[list[str]] | None = None

    async def choices(self, typed: str) -> list[Choice]:
        if found := re.search(r"(?:^|\s)@(\S*)\Z", typed[-1000:]):
            return await self._paths(typed[: len(typed) - len(found[1])], found[1])
        self._files = None
        if typed.startswith("/mission"):
            return (await self._read_menu()).for_mission(typed)
        if found := re.fullmatch(r"/new +(\S*)", typed):
            return (await self._read_menu()).agents("/new", found[1])
        self._menu = None
        if found := re.fullmatch(r"/sessions +(\S*)", typed):
            sessions = await self._conversation.others()
            return [_choice(session) for session in sessions if session.id.startswith(found[1])]
        return [
            Choice(f"/{name}", description, f"/{name}" + " " * (name == MISSION.name))
            for name, _, description in COMMANDS
            if typed and f"/{name}".startswith(typed)
        ]

    async def _paths(self, ahead: str, start: str) -> list[Choice]:
        workspace = self._conversation.card.workspace
        self._files = self._files or asyncio.create_task(asyncio.to_thread(list_files, workspace))
        paths = matching(await asyncio.shield(self._files), start, _FILES_OFFERED)
        spelt = (f'"{path}" ' if " " in path else path + " " * (path[-1] != "/") for path in paths)
        return [Choice(path, "", ahead + word) for path, word in zip(paths, spelt, strict=True)]

    async def _read_menu(self) -> Menu:
        self._menu = self._menu or asyncio.create_task(self._conversation.menu())
        return await asyncio.shield(self._menu)


def _choice(session: Session) -> Choice:
    told = f"{when(session.used_at)[5:16]}  {session.agent}  {session.title}"
    return Choice(session.id, told, f"/sessions {session.id}")
