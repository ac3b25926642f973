"""A pool as one tar stream, for downloads."""

import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from idpr.pools.store import OUTCOMES, PROBLEMS

CHUNK = 1 << 18


def pack(folder: Path) -> Iterator[bytes]:
    for name in (PROBLEMS, OUTCOMES):
        entry, found = tarfile.TarInfo(name), (folder / name).stat()
        entry.size, entry.mtime, entry.mode = found.st_size, int(found.st_mtime), 0o600
        yield entry.tobuf()
        with (folder / name).open("rb") as file:
            while chunk := file.read(CHUNK):
                yield chunk
        yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def unpack(archive: Path, folder: Path) -> None:
    """Take the pool's two files, and nothing else, from an archive."""
    with tarfile.open(archive) as members:
        for name in (PROBLEMS, OUTCOMES):
            source = members.extractfile(name)
            if source:
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(source, file)
