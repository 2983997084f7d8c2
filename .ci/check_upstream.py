"""Execute each case of MLIR's bufferization tests before and after our passes.

check_upstream.py FILE...
"""

import re
import sys
from collections import Counter
from pathlib import Path

from xdsl_bufferize import BufferizationError, new_context, parse_module
from xdsl_bufferize.checker import Reference

ANALYSIS_ONLY = ("test-analysis-only", "dump-alias-sets")


def pipelines(text):
    run = re.search(r'RUN:.*one-shot-bufferize(?:=("[^"]*"|\S+))?', text)
    words = (run[1] or "").strip('"').split() if run else []
    options = " ".join(word for word in words if word not in ANALYSIS_ONLY)
    return f"one-shot-bufferize{{{options}}}", "bufferize{allow-unknown-ops}"


def verdict(case, name, pipeline):
    try:
        module = parse_module(case, name=name, ctx=new_context(allow_unregistered=True))
    except BufferizationError:
        return "unreadable", None
    report = Reference(module, trials=2, max_steps=20_000).check(pipeline)
    if report.failure is None:
        return ("same" if report.compared else "not run"), None
    return report.failure.blame, report.failure


def main():
    counts = Counter()
    for path in map(Path, sys.argv[1:]):
        text = path.read_text()
        for case in re.split(r"(?m)^// -----+$", text):
            if not (function := re.search(r"(?m)^\s*func\.func .*?(@[\w.]+)", case)):
                continue
            for pipeline in pipelines(text):
                outcome, failure = verdict(case, path.name, pipeline)
                counts[outcome] += 1
                if failure is not None:
                    print(f"{path.parent.name}/{path.name} {function[1]}, {pipeline}")
                    print(failure, flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return int(bool(counts["pipeline"] or not counts["same"]))


if __name__ == "__main__":
    sys.exit(main())
