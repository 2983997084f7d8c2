"""Running patterns, passes and pipelines."""
