"""The passes. The pass `a-b` is the class `ABPass` of the module `a_b`."""
