"""The RISC-V target: RV32IMFD, with the ilp32d calling convention."""
