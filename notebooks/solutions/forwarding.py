"""Constant bounds are not enough: they must also give at least one iteration."""


def answer(lower, upper):
    return None not in (lower, upper) and lower < upper


wrong = [lambda lower, upper: False, lambda lower, upper: None not in (lower, upper)]
