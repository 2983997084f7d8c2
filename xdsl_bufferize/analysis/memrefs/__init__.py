"""Facts about memrefs: what aliases what, and what uses and calls do with them."""
