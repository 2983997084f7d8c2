"""Text generation through `torch.compile`, beside eager PyTorch.

Pretrained models generate greedily with `model.generate` and a static cache. Each side
runs in a fresh process. The exit status is 1 if tokens differ or a target is missed.
"""

import argparse
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from timing import interleaved_times

CASES = {
    "distilgpt2": ("distilbert/distilgpt2", "auto", 2),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", "auto", 2),
    "smollm2-f32": ("HuggingFaceTB/SmolLM2-135M", "float32", 1),
}
"""Each case has a model, a dtype, and the number of prompts that it continues."""
PROMPTS = (
    "Once upon a time, in a small village by the sea, there lived an old",
    "The capital of France is",
)
MOST_FIRST_TOKEN_SECONDS = 60
MOST_ULPS = 4
"""A logit of 16 bits is off by an ulp or two, and a choice compares two logits."""
MEGABYTE = 1_000_000


def peak_megabytes() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    (line,) = (each for each in lines if each.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / MEGABYTE


class Generator:
    """A model as `from_pretrained` gives it, with its tokenizer."""

    def __init__(self, case: str, options: argparse.Namespace) -> None:
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.set_num_threads(options.threads)
        name, dtype, prompts = CASES[case]
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype
        )
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.count, self.prompts = options.tokens, PROMPTS[:prompts]

    def generate(self, prompt: str, forward=None, **settings) -> list[int]:
        self.model.forward = forward or self.model.forward
        tokens = self.model.generate(
            **self.tokenizer(prompt, return_tensors="pt"),
            max_new_tokens=self.count,
            eos_token_id=None,
            pad_token_id=0,
            do_sample=False,
            cache_implementation="static",
            **settings,
        )
        return tokens[0].tolist()

    def worst_choice(self, tokens: list[int]) -> float:
        """
        How far a generated token's logit is at most below the best one, in eager
        PyTorch. The unit is the distance between neighbouring floats of that size.
        """
        import torch

        with torch.no_grad():
            logits = self.model(torch.tensor([tokens[:-1]])).logits[0, -self.count :]
        best, chosen = logits.amax(-1), logits[range(self.count), tokens[-self.count :]]
        spacing = torch.finfo(best.dtype).eps * best.abs().float().log2().floor().exp2()
        return ((best - chosen) / spacing).max().item()


def run_eager(case: str, options: argparse.Namespace) -> dict:
    import torch

    generator = Generator(case, options)
    first, *others = generator.prompts
    tokens = [generator.generate(first)]
    alone = peak_megabytes()
    # The process now holds the compiler's libraries too, which any model needs.
    torch.compile(torch.sin, backend="xdsl_bufferize")(torch.ones(64))
    peak = peak_megabytes()
    tokens += map(generator.generate, others)
    return {"tokens": tokens, "alone": alone, "peak": peak}


def run_compiled(case: str, options: argparse.Namespace) -> dict:
    import torch

    clock = time.process_time if options.cpu_time else time.perf_counter
    generator, stamps = Generator(case, options), []
    model, (first, *others) = generator.model, generator.prompts

    def note_time(_, scores):
        stamps.append(clock())
        return scores

    start, eager = clock(), model.forward
    ours = torch.compile(eager, backend="xdsl_bufferize", fullgraph=True)
    tokens = [generator.generate(first, ours, logits_processor=[note_time])]
    found = {
        "peak": peak_megabytes(),
        "weights": sum(each.nbytes for each in model.parameters()) / MEGABYTE,
        "dtype": str(model.dtype).removeprefix("torch."),
        "waits": [stamps[0] - start, stamps[1] - stamps[0]],
    }
    for prompt in others:
        start = clock()
        tokens.append(generator.generate(prompt))
        found["waits"].append(clock() - start)
    found["tokens"], found["last peak"] = tokens, peak_megabytes()
    prompt = generator.prompts[-1]
    runs = [partial(generator.generate, prompt, each) for each in (ours, eager)]
    times = interleaved_times(runs, clock, seconds=3, least_rounds=3)
    found["ours"], found["eager"] = (median(each) / options.tokens for each in times)
    model.forward = eager
    found["worst choice"] = max(map(generator.worst_choice, tokens))
    return found


def in_fresh_process(side: str, case: str) -> dict:
    command = [sys.executable, __file__, *sys.argv[1:], "--side", side, case]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def compare(case: str) -> list[str]:
    """Print the row of one case, and return the targets that it misses."""
    theirs, ours = in_fresh_process("eager", case), in_fresh_process("compiled", case)
    are_same = ours["tokens"] == theirs["tokens"]
    # Logits of 16 bits often tie, and then PyTorch's own kernels disagree too.
    are_tied = ours["dtype"] != "float32" and ours["worst choice"] <= MOST_ULPS
    tokens = "same" if are_same else f"within {ours['worst choice']:.0f} ulp"
    waits = ", ".join(f"{seconds:.0f}" for seconds in ours["waits"])
    print(
        f"| {case} | {ours['dtype']} | {tokens} | {waits} s "
        f"| {ours['ours'] * 1e3:.1f} ms | {ours['eager'] * 1e3:.1f} ms "
        f"| {ours['weights']:.0f} MB | {ours['peak']:.0f}, {ours['last peak']:.0f} MB "
        f"| {theirs['alone']:.0f}, {theirs['peak']:.0f} MB |",
        flush=True,
    )
    targets = {
        "PyTorch's tokens": are_same or are_tied,
        "no slower than eager": ours["ours"] <= ours["eager"],
        "weights held once": ours["peak"] - theirs["peak"] < ours["weights"],
        "first token in time": ours["waits"][0] <= MOST_FIRST_TOKEN_SECONDS,
    }
    return [f"{case}: {name}" for name, is_met in targets.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="only this one")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=32, help="for each prompt")
    parser.add_argument(
        "--cpu-time", action="store_true", help="in place of the clock, on a busy host"
    )
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        side, case = options.side
        run = run_eager if side == "eager" else run_compiled
        print(json.dumps(run(case, options)))
        return 0
    print(
        "| Model | Type | Tokens | Waits | A token | In eager | Weights | Peak "
        "| Eager's peak |\n|---|---|---|---|---|---|---|---|---|"
    )
    missed = [target for case in options.case or CASES for target in compare(case)]
    for target in missed:
        print(f"missed: {target}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
