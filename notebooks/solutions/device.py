"""The peak is in the attention. q, k and v, together 96 by 48 floats, are live beside
the weights from the softmax, 8 by 12 by 12, and their product with v, 8 by 12 by 16.
The result is an argument, and does not count."""

answer = 4 * (96 * 48 + 8 * 12 * 12 + 8 * 12 * 16)
wrong = [answer - 1, 100_000]
