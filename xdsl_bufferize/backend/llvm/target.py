"""Describes the machine that LLVM compiles for."""

import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.utils.options import OptionError

# LLVM's default CPU for these has no multiplier or no floats. Without `--cpu`, they get
# the features that nearly all such chips have.
_BASELINES = {
    "riscv64": "+m,+a,+f,+d,+c",
    "riscv32": "+m",
    "thumbv7em-hf": "+vfp4d16sp",
    "thumbv8m.main-hf": "+fp-armv8d16sp",
}
_PROBE = """
import sys, llvmlite.binding as llvm
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
triple, cpu, features, abi = sys.argv[1:]
machine = llvm.Target.from_triple(triple).create_target_machine(
    cpu, features, abiname=abi
)
machine.emit_object(llvm.parse_assembly("define void @f() { ret void }"))
"""


@dataclass(frozen=True)
class Target:
    """A triple, a CPU, features and an ABI, in LLVM's words. None is this machine."""

    triple: str | None = None
    cpu: str = ""
    features: str = ""
    abi: str = ""

    def __post_init__(self) -> None:
        if self.triple is None and (self.cpu or self.features or self.abi):
            raise OptionError("error: --cpu, --features and --abi need --triple")

    @property
    def _full_triple(self) -> str:
        """
        The triple with its vendor, as in `thumbv7em-unknown-none-eabihf`.

        LLVM reads the parts by position. Without the vendor it would miss `eabihf`, and
        pass floats in other registers than C does.
        """
        parts = (self.triple or "").split("-")
        if len(parts) in (2, 3) and parts[1] in ("none", "linux", "elf"):
            parts.insert(1, "unknown")
        return "-".join(parts)

    @property
    def is_bare(self) -> bool:
        """Whether the triple names no operating system, as that of firmware does."""
        parts = self._full_triple.split("-")
        return len(parts) > 2 and parts[2] in ("none", "unknown", "elf")

    @property
    def index_bits(self) -> int:
        """The width of a pointer, and so of `index`."""
        fields = str(self.machine(0).target_data).split("-")
        widths = [f.split(":")[1] for f in fields if f.startswith(("p:", "p0:"))]
        if widths not in ([], ["32"], ["64"]):
            raise OptionError(f"error: '{self.triple}' is not a 32- or 64-bit target")
        return int(widths[0]) if widths else 64

    def _all_features(self) -> str:
        triple = self.triple or ""
        family = triple.partition("-")[0] + ("-hf" if triple.endswith("hf") else "")
        baseline = "" if self.cpu else _BASELINES.get(family, "")
        return ",".join(filter(None, (baseline, self.features)))

    def check(self) -> None:
        """
        Refuse a CPU, a feature or an ABI that the triple does not have.

        LLVM would print a warning and ignore it, or end the process. So another process
        tries them first.
        """
        native.llvm_target(self.triple)
        if self.triple is None or not (self.cpu or self.features or self.abi):
            return
        options = self._full_triple, self.cpu, self._all_features(), self.abi
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE, *options], capture_output=True, text=True
        )
        if probe.returncode or probe.stderr:
            reason = probe.stderr.strip().partition("\n")[0].partition(" (ignoring")[0]
            raise OptionError(f"error: LLVM cannot compile for {self.triple}: {reason}")

    def machine(self, level: int) -> Any:
        """Return LLVM's code generator for the target, at this optimization level."""
        if self.triple is None:
            return native.target_machine(level=level)
        # Firmware is linked for fixed addresses, and has no loader to fill in a table.
        relocation = "static" if self.is_bare and "64" not in self.triple else "pic"
        return native.llvm_target(self._full_triple).create_target_machine(
            self.cpu, self._all_features(), level, relocation, "small", abiname=self.abi
        )
