"""The first insert needs the contents of %a, so %a is live after the fill. The fill
needs none, and only gets a new buffer. Each insert is the last reader of its tensor."""

from xdsl_bufferize import Action

answer = [Action.NEW_BUFFER, Action.IN_PLACE, Action.IN_PLACE]
wrong = [
    [Action.COPY, Action.IN_PLACE, Action.IN_PLACE],
    [Action.IN_PLACE, Action.IN_PLACE, Action.IN_PLACE],
    [Action.NEW_BUFFER, Action.COPY, Action.IN_PLACE],
    [Action.NEW_BUFFER, Action.IN_PLACE, Action.NEW_BUFFER],
    [Action.NEW_BUFFER],
    ["NEW_BUFFER", "IN_PLACE", "IN_PLACE"],
]
hints = [
    "%b does need a buffer of its own",
    "%b would overwrite %a",
    "%c leaves the buffer of %a",
    "%d leaves the buffer of %b",
    "a list of three",
    "a list of three",
]
