"""A full disk is an outage, and ends no mission while someone may yet make room."""

import errno
import os

from temporalio import activity

_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")
_ATTEMPTS = 100
"""About five minutes. What the activity writes may itself be too large for the disk."""


def waits_for_room(error: Exception) -> bool:
    """By its words, since git and bubblewrap pass on no error number."""
    return any(words in str(error) for words in _FULL) and activity.info().attempt < _ATTEMPTS
