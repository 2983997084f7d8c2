"""The peak is in the last two products: their input, 96 by 16 floats, is live beside
the hidden layer, 96 by 64. The result is an argument, and does not count."""

answer = 4 * 96 * (16 + 64)
wrong = [1000, 100_000]
