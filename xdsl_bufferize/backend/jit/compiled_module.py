"""`jit`, and the module and function objects through which Python calls its code."""

import gc
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from io import BytesIO, StringIO
from os import PathLike
from typing import Any, BinaryIO

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Region
from xdsl.printer import Printer

from xdsl_bufferize.backend.core.program import own_module, public_functions
from xdsl_bufferize.backend.donation import (
    Aliased,
    Donated,
    alias_results,
    protect_arguments,
)
from xdsl_bufferize.backend.jit.archive import Archive
from xdsl_bufferize.backend.jit.arrays import Port, dtype_of
from xdsl_bufferize.backend.jit.cores import thread_count
from xdsl_bufferize.backend.jit.engine import (
    WORD_BYTES,
    Allocation,
    Engine,
)
from xdsl_bufferize.backend.jit.image import Image, compile_image
from xdsl_bufferize.backend.jit.staging import Staging
from xdsl_bufferize.backend.jit.weights import inline_resources, take_weights
from xdsl_bufferize.backend.llvm import native
from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.driver.passes import guarded
from xdsl_bufferize.ir.read.inputs import Source
from xdsl_bufferize.ir.read.source import parse_module
from xdsl_bufferize.ir.signature_marks import (
    HOLDS,
    RESULT,
    SCRATCH,
    SIZES,
    marked,
    results_in_arguments,
    sizes_in_arguments,
    supplied,
    unsigned_arguments,
    unsigned_results,
)
from xdsl_bufferize.manage.planning.limits import MemoryLimit
from xdsl_bufferize.prepare.sizes.options import ArgumentSizes, size_words
from xdsl_bufferize.transforms.bufferize import BufferizePass
from xdsl_bufferize.utils.files import replacing
from xdsl_bufferize.utils.options import suggestion
from xdsl_bufferize.utils.progress import doing
from xdsl_bufferize.value_types.shaped import (
    element_of,
    is_buffer,
    is_tensor,
)


@dataclass(frozen=True)
class _Signature:
    """What a call needs to know of a function, in a form that can be saved."""

    name: str
    labels: Sequence[str]
    donated: Sequence[int]
    memrefs: Sequence[int]
    """The positions of the arguments that were memrefs before bufferization."""
    foreign: str | None
    """
    A type in the signature that NumPy lacks, if any. It makes the function uncallable.
    """
    unsigned: Sequence[int] = ()
    """
    The positions of the results that were unsigned before the front end made them
    signless.
    """
    unsigned_arguments: Sequence[int] = ()
    """The same for the arguments, since `static-memory` turns results into those."""

    @staticmethod
    def of(function: func.FuncOp, donated: set[int]) -> "_Signature":
        """Describe a function that has not been bufferized yet."""
        labels = [
            f"argument {arg.index}{f' (%{arg.name_hint})' if arg.name_hint else ''}"
            for arg in function.args
        ]
        types = function.function_type
        memrefs = [n for n, type_ in enumerate(types.inputs) if is_buffer(type_)]
        foreign = (
            str(type_)
            for type_ in (*types.inputs, *types.outputs)
            if dtype_of(
                element_of(type_) if is_tensor(type_) or is_buffer(type_) else type_
            )
            is None
        )
        name = function.sym_name.data
        donated_list = sorted(map(int, donated))
        return _Signature(
            name,
            labels,
            donated_list,
            memrefs,
            next(foreign, None),
            unsigned_results(function),
            unsigned_arguments(function),
        )

    def ports(self, function: func.FuncOp) -> tuple[list[Port], list[Port]]:
        """
        Return the ports of the bufferized function's arguments, and of its results.
        """
        if self.foreign:
            return [], []
        types = function.function_type
        inputs = [
            Port.of(function, f"{label} of @{self.name}", type_)
            for label, type_ in zip(self.labels, types.inputs, strict=True)
        ]
        return inputs, [Port.of(function, "a result", type_) for type_ in types.outputs]

    def tensor_pointers(self, function: func.FuncOp) -> list[int]:
        """
        Return the position, among the lowered arguments, of each tensor's data pointer.
        """
        pointers, word = list[int](), 0
        for n, port in enumerate(self.ports(function)[0]):
            if port.layout and n not in self.memrefs:
                # The aligned pointer follows the rank, if any, and the allocated one.
                pointers.append(word + (2 if port.unranked else 1))
            word += port.words
        return pointers


class CompiledFunction:
    """A public function of a compiled module."""

    def __init__(
        self, signature: _Signature, function: func.FuncOp, engine: Engine
    ) -> None:
        self._signature, self._engine = signature, engine
        self._ports = signature.ports(function)
        self._optional = len(supplied(function))
        self._alignments = marked(function, SCRATCH)
        self._in_arguments = results_in_arguments(function)
        self._sizes_in = sizes_in_arguments(function)
        self._held = {index: at for at, index in marked(function, HOLDS).items()}

    def __repr__(self) -> str:
        return f"<compiled function @{self._signature.name}>"

    def __call__(self, *arguments: Any) -> Any:
        """Check the arguments, run the machine code, and return its results."""
        signature = self._signature
        name, (inputs, outputs) = signature.name, self._ports
        if signature.foreign:
            raise TypeError(f"@{name} uses {signature.foreign}, which NumPy lacks")
        required = len(inputs) - self._optional
        if not required <= len(arguments) <= len(inputs):
            raise TypeError(f"@{name} takes {required} arguments, not {len(arguments)}")
        # The optional arguments are scratch and result buffers, which we can supply.
        missing = range(len(arguments), len(inputs))
        arguments += tuple(
            inputs[n].blank(self._alignments.get(n, 64)) for n in missing
        )
        arrays = {
            n: port.array(arguments[n]) for n, port in enumerate(inputs) if port.layout
        }
        staging = Staging(inputs, arrays, signature.memrefs, signature.donated)
        staged, frame = staging.arrays, bytearray()
        for n, port in enumerate(inputs):
            frame += (
                port.described(staged[n]) if port.layout else port.scalar(arguments[n])
            )
        start = len(frame)
        frame += bytes(WORD_BYTES * sum(port.words for port in outputs))

        def collect(live: dict[int, Allocation]) -> list[Any]:
            """Turn the frame's result words into NumPy values."""
            # Two results of memref code may be one allocation.
            words, alive = iter(np.frombuffer(frame[start:], np.int64)), dict(live)
            results = [
                port.result(words, alive, staged.get(self._held.get(index, -1)))
                for index, port in enumerate(outputs)
            ]
            for allocation in alive.values():
                allocation.leave_to_program()
            return results

        try:
            results = self._engine.call(name, frame, collect)
        except (ValueError, IndexError) as error:
            if not arguments or type(error) not in (ValueError, IndexError):
                raise
            given = ", ".join(
                f"{label} of shape {arrays[n].shape}"
                if n in arrays
                else f"{label} = {arguments[n]}"
                for n, label in enumerate(signature.labels)
            )
            raise type(error)(f"{error}; @{name} was given {given}") from None
        staging.write_back()
        for index in signature.unsigned:
            results[index] = results[index].view(f"u{results[index].itemsize}")
        for index, at in self._in_arguments:
            result = arrays[at]
            if at in signature.unsigned_arguments:
                result = result.view(f"u{result.itemsize}")
            if index in self._sizes_in:
                shape = arrays[self._sizes_in[index]]
                result = result[: shape.prod()].reshape(shape)
            results.insert(index, result)
        return tuple(results) if len(results) > 1 else next(iter(results), None)


def _text_of(program: ModuleOp | str) -> str:
    """Print a program with its source locations, unless it is text already."""
    if isinstance(program, str):
        return program
    Printer(text := StringIO(), print_debuginfo=True).print_op(program)
    return text.getvalue()


def _compiled(
    ctx: Context, module: ModuleOp, signatures: Sequence[_Signature], fastmath: bool
) -> Image:
    """
    Compile a bufferized module, with an entry for each function that can be called.
    """
    functions = public_functions(module)
    entries = {
        signature.name: signature.tensor_pointers(functions[signature.name])
        for signature in signatures
        if not signature.foreign
    }
    with guarded(module):
        return compile_image(ctx, module, entries, fastmath)


class CompiledModule:
    """
    A compiled program, which has each public function as an attribute and as
    `module["name"]`. It can be saved and pickled, with the present values of its
    globals.
    """

    def __init__(
        self,
        program: ModuleOp | str,
        headers: ModuleOp,
        settings: Mapping[str, Any],
        engine: Engine,
    ) -> None:
        """`headers` declares the program's public functions."""
        self.__program, self.__settings, self.__engine = program, settings, engine
        declared = {
            op.sym_name.data: op for op in headers.ops if type(op) is func.FuncOp
        }
        self.__functions = {
            each["name"]: CompiledFunction(
                _Signature(**each), declared[each["name"]], engine
            )
            for each in settings["signatures"]
        }
        # A function of the program comes before a method of the same name.
        methods = {"save", "load"}.intersection(self.__functions)
        vars(self).update({name: self[name] for name in methods})

    def __getitem__(self, name: str) -> CompiledFunction:
        return self.__functions[name]

    def __getattr__(self, name: str) -> CompiledFunction:
        functions = vars(self).get("_CompiledModule__functions", {})
        if name not in functions:
            hint = suggestion(name, functions)
            raise AttributeError(f"the module has no public function @{name}{hint}")
        return functions[name]

    def __dir__(self) -> Iterable[str]:
        return list(self.__functions)

    def __write(self, file: BinaryIO) -> None:
        engine, program = self.__engine, _text_of(self.__program)
        with engine.lock:
            Archive(program, engine.weights, self.__settings, engine.image).write(file)

    def save(self, path: str | PathLike[str], /) -> None:
        """Write the program, its weights and its machine code to one file."""
        with replacing(path) as file:
            self.__write(file)

    @staticmethod
    def load(path: str | PathLike[str], /) -> "CompiledModule":
        """
        Read what `save` wrote. On another version or CPU it is compiled again. The
        file holds machine code, so load only one that you trust.
        """
        with open(path, "rb") as file:
            return _restored(Archive.read(file, str(path)))

    def __reduce__(self) -> tuple[Callable[[bytes], "CompiledModule"], tuple[bytes]]:
        self.__write(file := BytesIO())
        return unpickle, (file.getvalue(),)


@in_passing()
def _restored(archive: Archive) -> CompiledModule:
    """Load a saved module, and compile it again if its machine code cannot be used."""
    ctx, settings, image = new_context(), archive.settings, archive.image
    if image is None:
        signatures = [_Signature(**each) for each in settings["signatures"]]
        module = parse_module(archive.program, ctx=ctx)
        image = _compiled(ctx, module, signatures, settings["fastmath"])
    engine = Engine(image, archive.weights, thread_count(settings["threads"]))
    headers = parse_module(settings["headers"], ctx=ctx)
    return CompiledModule(archive.program, headers, settings, engine)


def unpickle(data: bytes) -> CompiledModule:
    return _restored(Archive.read(BytesIO(data), "the pickle"))


# A pickle records this function's module, so every release gives it the same one.
unpickle.__module__ = "xdsl_bufferize.backend.llvm.jit"


def _calling_marks(function: func.FuncOp) -> ArrayAttr[DictionaryAttr]:
    """Return those attributes of each argument that a `CompiledFunction` needs."""
    rows = (each.data.items() for each in function.arg_attrs or ())
    marks = (HOLDS, RESULT, SCRATCH, SIZES)
    kept = ({k: v for k, v in row if k in marks} for row in rows)
    return ArrayAttr(map(DictionaryAttr, kept))


def _drop_layouts(function: func.FuncOp) -> None:
    """
    Drop the layouts that tensor arguments ask for, since `jit` passes each tensor as a
    contiguous array.
    """
    function.arg_attrs = ArrayAttr(
        DictionaryAttr(
            {
                name: value
                for name, value in each.data.items()
                if name != "bufferization.buffer_layout"
            }
        )
        for each in function.arg_attrs or ()
    )


@contextmanager
def _without_collection() -> Generator[None]:
    """
    Pause Python's garbage collector. The IR is one large cycle that stays alive, so a
    collection would only scan it again.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@in_passing()
@_without_collection()
@doing("jit")
def jit(
    source: Source,
    /,
    *,
    donate_argnums: Donated = (),
    input_output_aliases: Aliased | None = None,
    fuse: bool = True,
    memory_limit: MemoryLimit = None,
    bounds: ArgumentSizes = None,
    shapes: ArgumentSizes = None,
    fastmath: bool = False,
    threads: int | None = None,
    ctx: Context | None = None,
) -> CompiledModule:
    """
    Bufferize a program and compile it for this machine. The program is MLIR text, a
    `ModuleOp`, or the module object of a front end such as torch-mlir.

    Its public functions take and return NumPy arrays and scalars. They write into
    their memref arguments. They change no tensor argument, except those at the
    positions `donate_argnums`, which holds for all functions, or is a mapping from a
    function's name to its positions. `input_output_aliases` maps an argument to the
    result that is computed in it, and donates it.

    `fuse`, `memory_limit`, `bounds` and `shapes` are the options of `bufferize`. A
    limit is a number of bytes, or a word such as `"24MB"`. `bounds={0: (16, None, 80)}`
    bounds two open sizes of argument 0, and `shapes` fixes sizes in the same form.
    `fastmath` lets sums be reordered, and
    multiplies fuse with adds. `threads` is how many a call may use: by default
    `OMP_NUM_THREADS`, or else all the cores that the process may use.
    """
    native.llvmlite()
    count, ctx = thread_count(threads), ctx or new_context()
    module = own_module(source, ctx)
    functions = public_functions(module)
    alias_results(module, input_output_aliases or {})
    signatures = [
        _Signature.of(functions[name], donated)
        for name, donated in protect_arguments(module, donate_argnums).items()
    ]
    for function in functions.values():
        _drop_layouts(function)
    with guarded(module):
        BufferizePass(
            fuse=fuse,
            memory_limit=memory_limit,
            bounds=size_words(bounds),
            shapes=size_words(shapes),
        ).apply(ctx, module)
    weights = take_weights(module)
    inline_resources(module)
    program = module.clone()
    headers = ModuleOp(
        [
            func.FuncOp(
                name,
                function.function_type,
                Region(),
                "private",
                arg_attrs=_calling_marks(function),
            )
            for name, function in public_functions(module).items()
        ]
    )
    settings = {
        "signatures": list(map(asdict, signatures)),
        "headers": str(headers),
        "fastmath": bool(fastmath),
        "threads": None if threads is None else count,
    }
    image = _compiled(ctx, module, signatures, fastmath)
    return CompiledModule(program, headers, settings, Engine(image, weights, count))
