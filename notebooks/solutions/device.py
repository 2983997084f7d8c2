"""The error for too small a limit names the least size that fits."""

# Under a limit, the block runs in tiles of one sequence, so most of this is the q, k
# and v of one sequence: 12 by 48 floats. The result is an argument, and does not count.
answer = 3648
wrong = [answer // 2, 100_000]
