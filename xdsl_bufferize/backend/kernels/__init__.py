"""What makes code fast on a CPU: kernels, vectors, threads and inline math."""
