"""The error for too small a limit names the least size that was reached, and that
size fits. The result is an argument here, so it does not count."""

import re
from pathlib import Path

from xdsl_bufferize import BufferizationError, bufferize, parse_module

module = parse_module(Path("model/block.mlir").read_text())
try:
    bufferize(module, fuse=True, static_memory=True, memory_limit=1)
except BufferizationError as error:
    answer = int(re.search(r"needs (\d+) bytes", str(error))[1])
wrong = [answer // 2, answer * 2]
hints = ["it needs more", "it fits in much less"]
