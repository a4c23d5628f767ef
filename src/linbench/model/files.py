"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/stdout, must be written to and never replaced.
        with path.open("wb") as file:
            yield file
        return
    real = path.resolve()
    draft = real.with_name(f".linbench-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if real.exists():
                draft.chmod(real.stat().st_mode)
            yield file
        draft.replace(real)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
