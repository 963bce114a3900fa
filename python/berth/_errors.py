"""The exceptions."""

from __future__ import annotations


class Error(Exception):
    """The system or the ledger failed."""


class Invalid(Error, ValueError):
    """Bad input. Nothing was changed."""


class Refused(Error):
    """The request was not placed. Each entry of `would_fit` is a change, as flags, with which it fits now."""

    def __init__(self, reason: str, would_fit: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.would_fit = would_fit


class Busy(Refused):
    """It may fit once other jobs have ended."""


class Never(Refused):
    """It would not fit on the empty machine."""
