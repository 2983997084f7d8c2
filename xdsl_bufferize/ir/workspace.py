"""
Records whether a back end may allocate memory of its own for an op, while the op runs.

It may not in a module whose memory is static or has a limit, since the plan would not
count that memory. An attribute of the module says so, and so it survives printing.
"""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.scf import ParallelOp
from xdsl.ir import Operation

from xdsl_bufferize.dialects.front_ends import FrontEndOperation
from xdsl_bufferize.dialects.linalg import SoftmaxOp, structured
from xdsl_bufferize.dialects.scf import ForallOp

NO_WORKSPACE = "bufferize.no_workspace"


def _could_use_workspace(op: Operation) -> bool:
    # Each further thread of a parallel loop would hold an iteration's buffers again.
    if isinstance(op, SoftmaxOp | FrontEndOperation | ForallOp | ParallelOp):
        return True
    view = structured(op) if op.regions else None
    return view is not None and IteratorType.REDUCTION in view.iterator_types


def forbid_workspace(module: ModuleOp) -> None:
    """
    Mark the module as having no workspace, unless the mark would matter to none of its
    ops.
    """
    if any(map(_could_use_workspace, module.walk())):
        module.attributes[NO_WORKSPACE] = UnitAttr()


def may_take_workspace(op: Operation) -> bool:
    ancestor: Operation | None = op
    while ancestor is not None and NO_WORKSPACE not in ancestor.attributes:
        ancestor = ancestor.parent_op()
    return ancestor is None
