"""The verdict of a check."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Failure:
    blame: Literal["input", "model", "pipeline", "refusal"]
    """`refusal` means that a pass declined the program, with a proper error."""
    message: str
    function: str | None = None
    step: str | None = None
    """This is the first pass after which the program is wrong."""

    def __str__(self) -> str:
        subject = self.function or "the program"
        culprit = f"'{self.step}'" if self.step else "the transformation"
        verdict = {
            "input": f"the input is at fault: {subject} is wrong before any pass runs",
            "model": "the model is at fault: it does not say what its op does",
            "pipeline": f"the pipeline is at fault: {culprit} breaks {subject}",
            "refusal": f"{culprit} refuses the program",
        }
        return f"{self.message}\n{verdict[self.blame]}"


@dataclass(frozen=True)
class Report:
    """
    The outcome of a check. It is true if at least one function was compared, and
    nothing was wrong.
    """

    compared: Mapping[str, int]
    """
    This maps each function that behaves as before to the number of runs that show it.
    """
    skipped: Mapping[str, str]
    """This maps each function that could not be run to the reason."""
    failure: Failure | None = None

    def __bool__(self) -> bool:
        return self.failure is None and bool(self.compared)

    def __str__(self) -> str:
        lines = [
            f"{name}: same behaviour in {runs} run{'' if runs == 1 else 's'}"
            for name, runs in self.compared.items()
        ]
        lines += [f"{name}: not checked: {why}" for name, why in self.skipped.items()]
        if self.failure is not None:
            lines.append(str(self.failure))
        elif not self.compared:
            lines.append("error: no function could be checked")
        return "\n".join(lines)

    __repr__ = __str__
