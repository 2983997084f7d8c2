"""Writes a compiled module to a ZIP file, and reads it back."""

import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

from xdsl_bufferize.backend.jit.image import Image
from xdsl_bufferize.backend.jit.linking import runtime_text
from xdsl_bufferize.backend.jit.weights import Weight
from xdsl_bufferize.backend.llvm import native

# Reading a damaged file may raise any of these. One wrong bit in a ZIP's directory can
# ask for a password, an impossible seek or another codec.
_DAMAGE = (
    *(BadZipFile, EOFError, OSError, RuntimeError, zlib.error),
    *(KeyError, TypeError, ValueError),
)
_FORMAT = "xdsl-bufferize compiled module 1"
_LOST_CONSTANT = re.compile(
    r"(?:arith\.constant|memref\.global)\b.*?(dense_resource<.*?>)"
)
"""Matches a constant whose data release 0.1.0 left out of the saved program."""


def _fingerprint(own_version: str, compiler: str) -> str:
    """Hash a version and source of ours, with the versions of our tools and the CPU."""
    binding = native.llvmlite()
    parts = [
        own_version,
        *map(version, ("xdsl", "llvmlite")),
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        compiler,
    ]
    return sha256("\0".join(parts).encode()).hexdigest()


def source_digest(package: Path) -> str:
    """
    Hash the package's source. Its version number is not enough, since a checkout or a
    patched install may share that with other code.
    """
    digest = sha256()
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".ll"):
            digest.update(path.relative_to(package).as_posix().encode())
            digest.update(sha256(path.read_bytes()).digest())
    return digest.hexdigest()


# The files may be replaced while this process runs, so they are read as it loads them.
_SOURCE_DIGEST = source_digest(Path(__file__).parents[2])


@cache
def fingerprint() -> str:
    """Return a hash of all that machine code depends on, besides its program."""
    return _fingerprint(version("xdsl-bufferize"), _SOURCE_DIGEST)


def first_fingerprint() -> str:
    """
    Return the fingerprint that release 0.1.0 would write on this machine.

    That release left small resources out of the program, so such a file cannot be
    compiled again, and runs only as the machine code that it holds. That code needs the
    runtime of 0.1.0, which is still ours.
    """
    return _fingerprint("0.1.0", runtime_text())


@dataclass(frozen=True)
class Archive:
    """The contents of a saved module."""

    program: str
    """The text of the bufferized program, without its weights."""
    weights: Mapping[str, Weight]
    settings: Mapping[str, Any]
    image: Image | None
    """
    The machine code, or None if it was made by another compiler or for another CPU.
    """

    def write(self, file: BinaryIO) -> None:
        assert self.image is not None
        index = {
            "format": _FORMAT,
            "fingerprint": first_fingerprint()
            if self.image.is_from_first_release
            else fingerprint(),
            "settings": self.settings,
            "entries": self.image.entries,
            "weights": [(n, w.alignment, w.mutable) for n, w in self.weights.items()],
        }
        with ZipFile(file, "w") as archive:
            archive.writestr("index.json", json.dumps(index))
            archive.writestr("program.mlir", self.program)
            archive.writestr("code.o", self.image.code)
            for number, weight in enumerate(self.weights.values()):
                archive.writestr(f"weights/{number}", weight.data.data)

    @staticmethod
    def read(file: BinaryIO, label: str) -> "Archive":
        """Read a saved module, or raise a `ValueError` that calls the file `label`."""
        try:
            with ZipFile(file) as archive:
                index = json.loads(archive.read("index.json"))
                if index["format"] != _FORMAT:
                    raise ValueError(f"its format is '{index['format']}'")
                weights = dict[str, Weight]()
                for number, (name, *rest) in enumerate(index["weights"]):
                    data = archive.read(f"weights/{number}")
                    weights[name] = Weight.of(data, len(data), *rest)
                program = archive.read("program.mlir").decode()
                image, lost = None, _LOST_CONSTANT.search(program)
                is_first = bool(lost) and index["fingerprint"] == first_fingerprint()
                if is_first or index["fingerprint"] == fingerprint():
                    image = Image(archive.read("code.o"), index["entries"], is_first)
                found = Archive(program, weights, index["settings"], image)
        except _DAMAGE as error:
            raise ValueError(f"{label} is not a saved module: {error}") from None
        if lost and image is None:
            raise ValueError(
                f"{label} was saved by release 0.1.0, which left out the data of the "
                f"constant {lost[1]}, so it loads only with the CPU and the versions "
                "of xDSL and llvmlite that saved it; compile the program again with "
                "`jit`, and save that"
            )
        return found
