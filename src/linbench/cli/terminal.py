"""Writing users' text to a terminal so that it stays text."""

import sys


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that none can steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def notice(message: str) -> None:
    """Print a message to standard error."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
