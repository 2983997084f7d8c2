"""
These passes make code fast on a CPU, with kernels, threads and inline math.

A kernel is a private function that runs a range of tasks on raw addresses. Start at
`outline_kernels.py`: it describes a linalg op by strides (`loop_nest.py`), and sends it
to a routine for products (`contraction.py`) or to plain loops (`loop_kernel.py`).
"""
