"""Reading ZIP archives within the size limits, including members packed with zstd."""

from __future__ import annotations

import copy
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from regrade.errors import RegradeError
from regrade.readers.files import MAX_DOCUMENT, MB, check_expansion, damaged, open_bytes

ZIP = b"PK\x03\x04"
_ZSTD = 93


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    with open_bytes(path) as file, zipfile.ZipFile(file) as archive:
        sizes = [member.file_size for member in archive.infolist()]
        check_expansion(path, path.stat().st_size, sum(sizes))
        if max(sizes, default=0) > MAX_DOCUMENT:
            raise RegradeError(f"{path}: a part of it unpacks to over {MAX_DOCUMENT // MB:,} MB. Split it.")
        yield archive


def read_member(path: Path, archive: zipfile.ZipFile, name: str) -> bytes:
    """Never more than the size that the archive states, which `open_zip` has checked."""
    import zstandard

    member = archive.getinfo(name)
    try:
        if member.compress_type != _ZSTD:
            with archive.open(member) as file:
                return file.read(member.file_size)
        # zipfile has no zstd before Python 3.14, but will hand over the packed bytes of a "stored" member.
        packed = copy.copy(member)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
        del packed.CRC
        with archive.open(packed) as file:
            unpacked = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            data = unpacked.read(member.file_size)
    except (zstandard.ZstdError, RuntimeError) as error:
        raise damaged(path, error) from None
    if zlib.crc32(data) != member.CRC:
        raise damaged(path, f"{name} fails its checksum")
    return data
