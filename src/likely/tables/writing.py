"""Writing a file so that a failure leaves what was there before."""

import os
import secrets
import shutil
from pathlib import Path

from likely.arguments import PATH
from likely.errors import LikelyError


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` as UTF-8, with its line ends as they are: all of it or nothing."""
    given = Path(PATH.checked("path", path))
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
            given.write_bytes(text.encode())
        else:
            _replace(given.resolve(), text.encode())
    except OSError as error:
        cause = error.strerror if given.parent.exists() else f"there is no folder {given.parent}"
        raise LikelyError(f"Cannot write {given}: {cause}.") from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".likely-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
