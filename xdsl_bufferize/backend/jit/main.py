"""Runs a bufferized program's `@main` in this process."""

import signal
import threading

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_bufferize.backend.core.program import main_function
from xdsl_bufferize.backend.jit.cores import thread_count
from xdsl_bufferize.backend.jit.engine import EXCEPTIONS, Engine
from xdsl_bufferize.backend.jit.image import compile_image
from xdsl_bufferize.backend.jit.weights import take_weights


def run_main(
    ctx: Context, module: ModuleOp, fastmath: bool, threads: int | None
) -> str | None:
    """Compile and run `@main`. Return the message of its failure, or None."""
    main_function(module)
    threads, weights = thread_count(threads), take_weights(module)
    engine = Engine(
        compile_image(ctx, module, {"main": None}, fastmath), weights, threads
    )
    # Ctrl-C gets its default action, since Python's own handler would wait for the
    # program to end.
    is_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL) if is_main_thread else None
    try:
        engine.call("main", bytearray(), lambda _: None)
    except tuple(EXCEPTIONS.values()) as failure:
        return str(failure)
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
    return None
