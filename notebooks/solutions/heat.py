"""The inside on every step, and the whole plate once, since the caller must own the
result."""


def answer(steps):
    return 4 * steps * 254**2 + 4 * 256**2


wrong = [lambda steps: 4 * steps * 254**2]
