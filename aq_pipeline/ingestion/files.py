"""From the paths that a user gives to the bytes of each file, through folders and archives."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from aq_pipeline.domain.errors import UserError

MAX_FILE_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 20 << 30
MAX_NESTING = 3

_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini")
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class Member:
    """A file, loose or from an archive. `fault` says why its content could not be had."""

    name: str
    content: bytes = b""
    fault: str | None = None

    @property
    def base_name(self) -> str:
        return PurePosixPath(self.name).name


def _is_clutter(parts: tuple[str, ...]) -> bool:
    """What operating systems and editors leave beside a user's files."""
    return any(
        part in _CLUTTER or (part.startswith((".", "~$")) and part != "..") for part in parts
    )


def files_under(path: Path, lake: Path | None = None) -> list[Path]:
    """The file itself, or a folder's files by name, leaving out a lake that lies within it."""
    if not path.is_dir():
        return [path]
    inner_lake = lake if lake and path.resolve() in lake.parents else None
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not _is_clutter(file.relative_to(path).parts)
        and not (inner_lake and file.resolve().is_relative_to(inner_lake))
    ]


def _refuse_oversize(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB a file; split it")


def read_file(path: Path) -> bytes:
    try:
        _refuse_oversize(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UserError(error.strerror or str(error)) from error


def _read_limited(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(1 << 24):
        size += len(chunk)
        _refuse_oversize(size)
        chunks.append(chunk)
    return b"".join(chunks)


def is_workbook(content: bytes) -> bool:
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "[Content_Types].xml" in archive.namelist()
    return content.startswith(b"\xd0\xcf\x11\xe0")


def _unzip(name: str, content: bytes, depth: int) -> Iterator[Member]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
            if entry.is_dir() or _is_clutter(PurePosixPath(entry.filename).parts):
                continue
            inner_name = f"{name}/{entry.filename}"
            try:
                _refuse_oversize(entry.file_size)
                inner = archive.read(entry)
            except (UserError, *_DAMAGED) as error:
                yield Member(inner_name, fault=f"cannot be unpacked: {error}")
            else:
                yield from unpack(inner_name, inner, depth + 1)


def unpack(name: str, content: bytes, depth: int = 0) -> Iterator[Member]:
    """Archives are recognised by content, and opened in memory only."""
    try:
        is_gzip = content.startswith(b"\x1f\x8b")
        is_zip = content.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not is_workbook(content)
        if (is_gzip or is_zip) and depth >= MAX_NESTING:
            raise UserError(f"archives are nested more than {MAX_NESTING} deep")
        if is_gzip:
            inner = _read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)))
            yield from unpack(name.removesuffix(".gz"), inner, depth + 1)
        elif is_zip:
            yield from _unzip(name, content, depth)
        else:
            yield Member(name, content)
    except (UserError, *_DAMAGED) as error:
        yield Member(name, fault=f"cannot be unpacked: {error}")


def is_netcdf(content: bytes) -> bool:
    return content.startswith((b"\x89HDF\r\n", b"CDF\x01", b"CDF\x02", b"CDF\x05"))
