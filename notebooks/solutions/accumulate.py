"""Unlike a reverse, it reads its destination, and it really is elementwise."""

from xdsl_bufferize.effects import Read, Write


def answer(op):
    return [Read(0), Write(1, op.result, reads=True, elementwise=[0])]


wrong = [
    lambda op: [Read(0), Write(1, op.result)],
    lambda op: [Write(1, op.result, reads=True)],
    lambda op: [Read(0), Write(1, op.result, reads=True)],
]
