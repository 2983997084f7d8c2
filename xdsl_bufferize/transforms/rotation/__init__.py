"""The parts of `rotate-loop-buffers`."""
