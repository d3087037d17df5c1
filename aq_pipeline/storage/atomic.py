"""Writes that either happen whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aq_pipeline.storage.places import is_remote

TEMPORARY_FILES = ".*.tmp"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a local temporary path, which takes the place of `path` if the block succeeds."""
    folder = Path(tempfile.gettempdir()) if is_remote(path) else path.parent
    folder.mkdir(parents=True, exist_ok=True)
    temporary = folder / TEMPORARY_FILES.replace("*", uuid.uuid4().hex)
    try:
        yield temporary
        if is_remote(path):
            path.write_bytes(temporary.read_bytes())
            return
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
