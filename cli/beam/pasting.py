"""Keeps a paste whole. Textual reads what follows an escape in one, as in a log, as keys."""

from collections.abc import Iterator

from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.drivers import linux_driver
from textual.message import Message

_PARTIAL = len(BRACKETED_PASTE_END) - 1


class PasteParser(XTermParser):
    _pasting = False
    _tail = ""
    """It may be the start of a bracket. Outside a paste it has been passed on, and inside not."""

    def feed(self, data: str) -> Iterator[Message]:
        if not data:
            yield from super().feed(data)
        while data:
            wanted = BRACKETED_PASTE_END if self._pasting else BRACKETED_PASTE_START
            ahead, bracket, data = (self._tail + data).partition(wanted)
            tail = "" if bracket else ahead[-_PARTIAL:]
            if self._pasting:
                passed = ahead.removesuffix(tail).replace("\x1b", "\\x1b") + bracket
            else:
                passed = (ahead + bracket).removeprefix(self._tail)
            self._tail, self._pasting = tail, self._pasting != bool(bracket)
            if passed:
                yield from super().feed(passed)


def keep_pastes_whole() -> None:
    """The driver makes its parser in mid-function, where no subclass can choose another."""
    vars(linux_driver)["XTermParser"] = PasteParser
