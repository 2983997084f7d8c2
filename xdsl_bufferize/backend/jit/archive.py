"""A compiled module as a ZIP file."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

from xdsl_bufferize.backend.jit.image import Image
from xdsl_bufferize.backend.jit.linking import runtime_text
from xdsl_bufferize.backend.jit.weights import Weight
from xdsl_bufferize.backend.llvm import native

# A wrong bit in a ZIP's directory may ask for a password, a seek or another codec.
_DAMAGE = (
    *(BadZipFile, EOFError, OSError, RuntimeError, zlib.error),
    *(KeyError, TypeError, ValueError),
)
_FORMAT = "xdsl-bufferize compiled module 1"


@cache
def fingerprint() -> str:
    """Of all that machine code depends on, besides its program."""
    binding = native.llvmlite()
    parts = [
        *map(version, ("xdsl-bufferize", "xdsl", "llvmlite")),
        binding.get_process_triple(),
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        runtime_text(),
    ]
    return sha256("\0".join(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Archive:
    program: str
    """Bufferized, and without its weights."""
    weights: Mapping[str, Weight]
    settings: Mapping[str, Any]
    image: Image | None
    """None if it was made by another version, or for another CPU."""

    def write(self, file: BinaryIO) -> None:
        assert self.image is not None
        index = {
            "format": _FORMAT,
            "fingerprint": fingerprint(),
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
        try:
            with ZipFile(file) as archive:
                index = json.loads(archive.read("index.json"))
                if index["format"] != _FORMAT:
                    raise ValueError(f"its format is '{index['format']}'")
                weights = dict[str, Weight]()
                for number, (name, *rest) in enumerate(index["weights"]):
                    data = archive.read(f"weights/{number}")
                    weights[name] = Weight.of(data, len(data), *rest)
                image = None
                if index["fingerprint"] == fingerprint():
                    image = Image(archive.read("code.o"), index["entries"])
                program = archive.read("program.mlir").decode()
                return Archive(program, weights, index["settings"], image)
        except _DAMAGE as error:
            raise ValueError(f"{label} is not a saved module: {error}") from None
