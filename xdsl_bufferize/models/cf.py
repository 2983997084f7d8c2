from collections.abc import Iterable

from xdsl.ir import Operation

from xdsl_bufferize.interfaces.effects import Effect
from xdsl_bufferize.interfaces.model import Model
from xdsl_bufferize.models.common import forwards


class Branch(Model[Operation]):
    """
    A branch between blocks. Its last operands are the arguments of each successor in
    turn.
    """

    def effects(self, op: Operation) -> Iterable[Effect]:
        first = len(op.operands) - sum(len(block.args) for block in op.successors)
        for edge, block in enumerate(op.successors):
            yield from forwards(op, first, block.args, edge)
            first += len(block.args)


MODELS = dict.fromkeys(("cf.br", "cf.cond_br", "cf.switch"), Branch())
