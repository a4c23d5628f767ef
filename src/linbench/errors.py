"""The two errors that a caller can cause."""

from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used. The message names the row, column or option."""


class FitError(RuntimeError):
    """A solver diverged or did not converge. `fit` holds the partial result."""

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit
