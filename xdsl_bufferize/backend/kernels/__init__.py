"""What makes code fast on a CPU: kernels, threads and inline math."""
