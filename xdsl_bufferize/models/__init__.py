"""Says what each op declares, and its memref form. `registry` has the table."""
