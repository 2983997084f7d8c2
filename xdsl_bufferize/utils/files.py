"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO


@contextmanager
def replacing(name: str | os.PathLike[str]) -> Generator[BinaryIO]:
    """
    Open a temporary file, which replaces the file `name` only once it is complete.
    """
    exists = os.path.exists(name)
    if exists and not os.path.isfile(name):
        # A device or a pipe must not be replaced.
        with open(name, "wb") as device:
            yield device
        return
    path = os.path.realpath(name)
    if exists:
        # Renaming would succeed even over a read-only file, so check first that it may
        # be written.
        os.close(os.open(path, os.O_WRONLY))
    with TemporaryDirectory(prefix=".", dir=os.path.dirname(path)) as folder:
        draft = Path(folder, "output")
        with draft.open("wb") as file:
            yield file
        if exists:
            shutil.copymode(path, draft)
        draft.replace(path)
