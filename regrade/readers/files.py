"""Opening a file, gzipped or not, as bytes, text or a ZIP archive, within the size limits."""

from __future__ import annotations

import copy
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TextIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile

from regrade.errors import RegradeError
from regrade.readers.problems import BadInput, describe

MB = 2**20
MAX_ROW = 64 * MB
MAX_DOCUMENT = 1024 * MB
# Text packs about 5 to 1 and repetitive logs 50 to 1; a decompression bomb packs 1,000 to 1.
MAX_EXPANSION = 250
MAX_BLANK_LINES = 1_100_000  # more than a worksheet has
ROW_TOO_LONG = f"the row is over the limit of {MAX_ROW // MB} MB. Shorten or remove it"
ZIP, SQLITE, PARQUET, _GZIP = b"PK\x03\x04", b"SQLite format 3", b"PAR1", b"\x1f\x8b"
_GZIP_BUFFER = MB // 4
_ZIP_ZSTD = 93
_PACKING_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, BadZipFile, NotImplementedError)


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > MAX_ROW and unpacked > packed * MAX_EXPANSION:
        raise BadInput(
            f"it unpacks to over {MAX_ROW // MB} MB and over {MAX_EXPANSION} times its size, "
            "as a decompression bomb does. If you trust it, unpack it yourself and pass the result"
        )


class _BoundedGzip(gzip.GzipFile):
    def __init__(self, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed)
        self._packed = packed

    def check_start(self) -> None:
        """Detect a bomb before any of it is parsed. Ordinary text ends the loop at once."""
        while self.read1(MB) and self.tell() > (self._packed.tell() - _GZIP_BUFFER) * MAX_EXPANSION:
            pass
        self.seek(0)

    def read1(self, size: int = -1) -> bytes:
        data = super().read1(size)
        check_expansion(self._packed.tell(), self.tell())
        return data


@contextmanager
def named_errors(path: Path, *damage: type[Exception]) -> Iterator[None]:
    """Turn faults into a RegradeError that names the file. `damage` lists a library's own errors."""
    try:
        yield
    except _PACKING_ERRORS + damage as error:
        raise RegradeError(
            f"{path}: it is cut off or damaged ({error}). Wait until it is fully written, or copy it again."
        ) from None
    except BadInput as error:
        raise RegradeError(describe(error, path)) from None
    except OSError as error:
        raise RegradeError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes] | Any]:
    with named_errors(path), path.open("rb") as file:
        yield _BoundedGzip(file) if file.peek(2).startswith(_GZIP) else file


def read_magic(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(16)


@contextmanager
def open_text(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[TextIO]:
    encoding = encoding or json.detect_encoding(read_magic(path))
    with open_bytes(path) as file:
        if isinstance(file, _BoundedGzip):
            file.check_start()
        try:
            text = io.TextIOWrapper(file, encoding, newline=newline)
        except LookupError:
            raise RegradeError(f"There is no encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
        try:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
        except UnicodeError as error:
            raise BadInput(
                f"it is not {encoding.removesuffix('-sig')} text ({getattr(error, 'reason', error)}). If the "
                "file is whole, save it as UTF-8 or name its encoding: --encoding cp1252 for Excel's CSV",
                _undecodable_line(path, encoding),
            ) from None


def _undecodable_line(path: Path, encoding: str) -> int:
    with open_bytes(path) as file, suppress(UnicodeError):
        lines = bounded_lines(io.TextIOWrapper(file, encoding, errors="replace"))
        return next((number for number, line in enumerate(lines, 1) if "\ufffd" in line), 1)
    return 1


def bounded_lines(text: TextIO) -> Iterator[str]:
    last_filled = 0
    for number, line in enumerate(iter(partial(text.readline, MAX_ROW), ""), 1):
        if len(line) == MAX_ROW:
            raise BadInput(ROW_TOO_LONG, number)
        if line.lstrip(" \t\r\n,;|"):
            last_filled = number
        elif number - last_filled > MAX_BLANK_LINES:
            raise BadInput(f"over {MAX_BLANK_LINES:,} blank lines follow. Remove them", last_filled + 1)
        yield line


@contextmanager
def open_zip(path: Path) -> Iterator[ZipFile]:
    with open_bytes(path) as file, ZipFile(file) as archive:
        sizes = [member.file_size for member in archive.infolist()]
        check_expansion(path.stat().st_size, sum(sizes))
        if max(sizes, default=0) > MAX_DOCUMENT:
            raise BadInput(f"a part of it unpacks to over {MAX_DOCUMENT // MB:,} MB. Split it")
        yield archive


def read_member(archive: ZipFile, name: str) -> bytes:
    """Reads no more than the size that the archive states, which `open_zip` has checked."""
    import zstandard

    member = archive.getinfo(name)
    try:
        if member.compress_type != _ZIP_ZSTD:
            with archive.open(member) as file:
                return file.read(member.file_size)
        # zipfile has no zstd before Python 3.14, but will hand over the packed bytes of a "stored" member.
        packed = copy.copy(member)
        packed.compress_type, packed.file_size = ZIP_STORED, member.compress_size
        del packed.CRC
        with archive.open(packed) as file:
            unpacked = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            data = unpacked.read(member.file_size)
    except (zstandard.ZstdError, RuntimeError) as error:
        raise BadZipFile(error) from None
    if zlib.crc32(data) != member.CRC:
        raise BadZipFile(f"{name} fails its checksum")
    return data
