"""Functions like small neural networks, which tile and recompute under a memory limit.

Every tensor has three dimensions. A size is a number, or the name of an index if it is
open. `@f` takes the input and then the weights, and all its sizes follow from the input.
"""

import random
from dataclasses import dataclass, field

LOOPS = ("a", "b", "c")


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple


@dataclass
class Network:
    text: str
    shapes: list
    """The arguments' shapes. Only the first may have an open size."""
    element: str
    bound: int | None
    """What an assertion bounds the open size to, if anything does."""


def network(seed, open_size=False, bounded=False):
    return _Writer(random.Random(seed)).write(open_size, bounded)


def _with(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def _is_open(size):
    return isinstance(size, str)


@dataclass
class _Writer:
    random: random.Random
    lines: list = field(default_factory=list)
    arguments: list = field(default_factory=list)
    tensors: list = field(default_factory=list)
    results: list = field(default_factory=list)
    indices: dict = field(default_factory=dict)
    count: int = 0

    def write(self, open_size, bounded):
        pick = self.random.choice
        self.element = pick(["f32", "i32"])
        self.add, self.mul, self.max = {
            "f32": ("addf", "mulf", "maximumf"),
            "i32": ("addi", "muli", "maxsi"),
        }[self.element]
        number = "{}.0" if self.element == "f32" else "{}"
        self.zero, self.three = (
            self.value(f"arith.constant {number.format(n)} : {self.element}")
            for n in (0, 3)
        )
        shape, bound = (
            (pick([1, 1, 2, 3]), pick([7, 8, 12, 13, 16]), pick([2, 3, 4])),
            None,
        )
        if open_size:
            axis = pick([0, 1, 1])
            bound = pick([5, 8, 13, 16]) if bounded else None
            shape = _with(shape, axis, "%n")
            self.lines.append(
                f"%n = tensor.dim %arg0, {self.index(axis)} : {self.type(shape)}"
            )
        if bound:
            fits = self.value(f"arith.cmpi sle, %n, {self.index(bound)} : index")
            self.lines.append(f'cf.assert {fits}, "too long"')
        x = self.argument(shape)
        for _ in range(self.random.randint(3, 9)):
            self.tensors.append(x)
            x = pick(self.layers())(x) or x
        # As in a backward pass, earlier tensors are read again, the latest first.
        for earlier in reversed(self.tensors[1:] if pick([0, 0, 1]) else []):
            x = self.late_use(x, earlier)
        self.results.append(self.total(x) if pick([0, 1]) else x)
        if not self.random.randrange(5):
            self.results.append(pick(self.tensors[1:]))
        arguments = (f"{each.name}: {self.type(each.shape)}" for each in self.arguments)
        types = ", ".join(self.type(each.shape) for each in self.results)
        names = ", ".join(each.name for each in self.results)
        lines = [
            f"func.func @f({', '.join(arguments)}) -> ({types}) {{",
            *self.lines,
            f"return {names} : {types}\n}}\n",
        ]
        shapes = [each.shape for each in self.arguments]
        return Network("\n".join(lines), shapes, self.element, bound)

    def layers(self):
        common = [self.pointwise, self.window, self.named_window, self.dense]
        rare = [self.transpose, self.normalize, self.slice, self.concat, self.pad]
        rare += [self.attention, self.gradient, self.reshape, self.rows, self.loop]
        rare += [self.moving_slice, self.gather, self.flattened, self.heads]
        rare += [self.residual, self.residual, self.broadcast, self.two_paces]
        rare += [self.spread, self.gated, self.checked]
        return 3 * common + rare + [self.printing, self.mask]

    # Small pieces of text.

    def value(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def tensor(self, text, shape):
        return Tensor(self.value(text), shape)

    def type(self, shape):
        sizes = "".join("?x" if _is_open(size) else f"{size}x" for size in shape)
        return f"tensor<{sizes}{self.element}>"

    def typed(self, *tensors):
        names = ", ".join(each.name for each in tensors)
        return f"{names} : {', '.join(self.type(each.shape) for each in tensors)}"

    def index(self, size):
        if not _is_open(size) and size not in self.indices:
            self.indices[size] = f"%c{size}"
            self.lines.insert(
                0, f"{self.indices[size]} = arith.constant {size} : index"
            )
        return size if _is_open(size) else self.indices[size]

    def arithmetic(self, op, a, b):
        if not _is_open(a) and not _is_open(b):
            return {"addi": a + b, "muli": a * b, "ceildivsi": -(-a // max(b, 1))}[op]
        if (op, a, b) not in self.indices:
            operands = f"{self.index(a)}, {self.index(b)}"
            self.indices[op, a, b] = self.value(f"arith.{op} {operands} : index")
        return self.indices[op, a, b]

    def argument(self, shape):
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", shape))
        return self.arguments[-1]

    def empty(self, shape):
        sizes = ", ".join(filter(_is_open, shape))
        return self.tensor(f"tensor.empty({sizes}) : {self.type(shape)}", shape)

    def zeros(self, shape):
        """A fill is sometimes shared by several ops, as front ends share it."""
        if shape not in self.indices or self.random.randrange(2):
            scalar, into = (
                f"{self.zero} : {self.element}",
                self.typed(self.empty(shape)),
            )
            text = f"linalg.fill ins({scalar}) outs({into}) -> {self.type(shape)}"
            self.indices[shape] = self.tensor(text, shape)
        return self.indices[shape]

    def named(self, op, inputs, output):
        text = f"{op} ins({self.typed(*inputs)}) outs({self.typed(output)})"
        return self.tensor(f"{text} -> {self.type(output.shape)}", output.shape)

    def generic(self, loops, operands, body):
        """`operands` are pairs of a tensor and its indices. The body yields `%r`."""
        *inputs, output = (tensor for tensor, _ in operands)
        maps = (
            f"affine_map<({', '.join(loops)}) -> ({', '.join(i)})>" for _, i in operands
        )
        kinds = ('"parallel"' if n in operands[-1][1] else '"reduction"' for n in loops)
        elements = (f"%e{n}: {self.element}" for n in range(len(operands)))
        ins = f"ins({self.typed(*inputs)})" if inputs else ""
        text = f"""linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
          {ins} outs({self.typed(output)}) {{
          ^bb0({", ".join(elements)}):
            {body}
            linalg.yield %r : {self.element}
          }} -> {self.type(output.shape)}"""
        return self.tensor(text, output.shape)

    def op(self, name, a, b, result="%r"):
        return f"{result} = arith.{name} {a}, {b} : {self.element}\n"

    def multiply_add(self):
        return self.op(self.mul, "%e0", "%e1", "%p") + self.op(self.add, "%e2", "%p")

    def from_index(self, index, result):
        if self.element == "i32":
            return f"{result} = arith.index_cast {index} : index to i32\n"
        return f"%w = arith.index_cast {index} : index to i32\n{result} = arith.sitofp %w : i32 to f32\n"

    def static_axis(self, x):
        return self.random.choice(
            [n for n in range(3) if not _is_open(x.shape[n])] or [None]
        )

    def is_large(self, shape):
        elements = 1
        for size in shape:
            elements *= 16 if _is_open(size) else size
        return elements > 1200

    # Layers. Each gives None if it does not fit its input.

    def pointwise(self, x):
        other = self.random.choice(
            [t for t in self.tensors if t.shape == x.shape] or [x]
        )
        body = self.op(self.random.choice([self.add, self.max]), "%e0", "%e1", "%s")
        if self.random.randrange(3):
            body += self.op(self.add, "%s", self.three)
        else:
            body += f"%i = linalg.index {self.random.randrange(3)} : index\n"
            body += self.from_index("%i", "%k") + self.op(self.add, "%s", "%k")
        output = self.random.choice([self.empty(x.shape), x])
        return self.generic(LOOPS, [(x, LOOPS), (other, LOOPS), (output, LOOPS)], body)

    def padded(self, x, axis, low, high):
        if not low and not high:
            return x
        shape = _with(x.shape, axis, self.arithmetic("addi", x.shape[axis], low + high))
        lows, highs = (list(_with((0, 0, 0), axis, n)) for n in (low, high))
        text = f"""tensor.pad {x.name} low{lows} high{highs} {{
          ^bb0(%i: index, %j: index, %k: index):
            tensor.yield {self.three} : {self.element}
          }} : {self.type(x.shape)} to {self.type(shape)}"""
        return self.tensor(text, shape)

    def pad(self, x):
        return self.padded(x, *(self.random.randrange(3) for _ in range(3)))

    def under_window(self, x, axis):
        """The padded input, the output's shape, and the taps, stride and dilation."""
        pick = self.random.choice
        taps, stride, dilation = (
            pick([1, 2, 3, 3, 5]),
            pick([1, 1, 2, 3]),
            pick([1, 1, 2]),
        )
        reach, size = (taps - 1) * dilation, x.shape[axis]
        if not _is_open(size) and size > reach + 2 and pick([0, 0, 1]):
            size -= reach
        else:
            low = self.random.randint(0, reach)
            x = self.padded(x, axis, low, reach - low)
        if stride > 1:
            size = self.arithmetic("ceildivsi", size, stride)
        return x, _with(x.shape, axis, size), (taps, stride, dilation)

    def window(self, x):
        axis = self.random.choice([0, 1, 1, 1, 2])
        x, shape, (taps, stride, dilation) = self.under_window(x, axis)
        read = _with(LOOPS, axis, f"{LOOPS[axis]} * {stride} + t * {dilation}")
        operands = [
            (x, read),
            (self.argument((taps,)), "t"),
            (self.zeros(shape), LOOPS),
        ]
        return self.generic((*LOOPS, "t"), operands, self.multiply_add())

    def residual(self, x):
        """A skip connection around a window, whose rows lag behind the window's."""
        axis, taps = self.random.choice([0, 1, 1, 1, 2]), self.random.choice([2, 3, 5])
        skip = self.dense(x) or self.pointwise(x)
        low = self.random.randrange(taps)
        operands = [
            (
                self.padded(skip, axis, low, taps - 1 - low),
                _with(LOOPS, axis, f"{LOOPS[axis]} + t"),
            ),
            (self.argument((taps,)), "t"),
            (self.zeros(skip.shape), LOOPS),
        ]
        y = self.generic((*LOOPS, "t"), operands, self.multiply_add())
        operands = [(each, LOOPS) for each in (y, skip, self.empty(skip.shape))]
        return self.generic(LOOPS, operands, self.op(self.add, "%e0", "%e1"))

    def named_window(self, x):
        if _is_open(channels := x.shape[2]):
            return None
        x, shape, (taps, stride, dilation) = self.under_window(x, 1)
        match self.random.randrange(3):
            case 0:
                shape = _with(shape, 2, self.random.choice([1, 2, 8]))
                op, weights = (
                    "conv_1d_nwc_wcf",
                    self.argument((taps, channels, shape[2])),
                )
            case 1:
                op, weights = (
                    "depthwise_conv_1d_nwc_wc",
                    self.argument((taps, channels)),
                )
            case _:
                op, weights = "pooling_nwc_max", self.empty((taps,))
        steps = f"dilations = dense<{dilation}> : tensor<1xi64>, strides = dense<{stride}> : tensor<1xi64>"
        return self.named(f"linalg.{op} {{{steps}}}", [x, weights], self.zeros(shape))

    def joined(self, x):
        shape = (self.arithmetic("muli", *x.shape[:2]), x.shape[2])
        types = f"{self.type(x.shape)} into {self.type(shape)}"
        return self.tensor(
            f"tensor.collapse_shape {x.name} [[0, 1], [2]] : {types}", shape
        )

    def split(self, x, shape):
        sizes, types = (
            ", ".join(map(str, shape)),
            f"{self.type(x.shape)} into {self.type(shape)}",
        )
        text = f"tensor.expand_shape {x.name} [[0, 1], [2]] output_shape [{sizes}] : {types}"
        return self.tensor(text, shape)

    def dense(self, x, width=None):
        shape = _with(x.shape, 2, width or self.random.choice([1, 2, 5, 12, 16]))
        if _is_open(x.shape[2]) or self.is_large(shape):
            return None
        flat, weights = self.joined(x), self.argument((x.shape[2], shape[2]))
        sums = self.zeros((flat.shape[0], shape[2]))
        return self.split(self.named("linalg.matmul", [flat, weights], sums), shape)

    def reshape(self, x):
        shape = x.shape[1], x.shape[0], x.shape[2]
        if self.random.randrange(2):
            return self.split(self.joined(x), shape)
        sizes = ", ".join(map(self.index, shape))
        listed = self.value(f"tensor.from_elements {sizes} : tensor<3xindex>")
        types = f"({self.type(x.shape)}, tensor<3xindex>) -> {self.type(shape)}"
        return self.tensor(f"tensor.reshape {x.name}({listed}) : {types}", shape)

    def transpose(self, x, order=None):
        order = order or self.random.sample(range(3), 3)
        shape = tuple(x.shape[axis] for axis in order)
        operands = f"ins({self.typed(x)}) outs({self.typed(self.empty(shape))})"
        return self.tensor(f"linalg.transpose {operands} permutation = {order}", shape)

    def reduced(self, x, axes):
        kept = [axis for axis in range(3) if axis not in axes]
        sums, indices = (
            self.zeros(tuple(x.shape[n] for n in kept)),
            [LOOPS[n] for n in kept],
        )
        body = self.op(self.add, "%e1", "%e0")
        return self.generic(LOOPS, [(x, LOOPS), (sums, indices)], body), indices

    def total(self, x):
        axes = {n for n in range(3) if _is_open(x.shape[n]) or self.random.randrange(2)}
        return self.reduced(x, axes or {1})[0]

    def normalize(self, x):
        sums = self.reduced(x, {self.random.randrange(3)})
        operands = [(x, LOOPS), sums, (self.empty(x.shape), LOOPS)]
        return self.generic(LOOPS, operands, self.op(self.max, "%e0", "%e1"))

    def late_use(self, x, earlier):
        sums = self.reduced(x, {0, 1, 2})
        operands = [(earlier, LOOPS), sums, (self.empty(earlier.shape), LOOPS)]
        return self.generic(LOOPS, operands, self.op(self.add, "%e0", "%e1"))

    def slice(self, x):
        axis, stride = self.static_axis(x), self.random.choice([1, 1, 2])
        if axis is None or x.shape[axis] < 3:
            return None
        offset = self.random.randrange(3)
        size = max(1, (x.shape[axis] - offset - self.random.randrange(2)) // stride)
        shape = _with(x.shape, axis, size)
        return self.extract(x, shape, axis, offset, stride)

    def extract(self, x, shape, axis, offset, stride=1):
        rows = _with((0, 0, 0), axis, offset), shape, _with((1, 1, 1), axis, stride)
        part = " ".join(f"[{', '.join(map(str, row))}]" for row in rows)
        types = f"{self.type(x.shape)} to {self.type(shape)}"
        return self.tensor(f"tensor.extract_slice {x.name}{part} : {types}", shape)

    def two_paces(self, x):
        """Every other row of one tensor meets the first half of its rows."""
        x, axis = self.dense(x) or x, 1
        shape = _with(x.shape, axis, self.arithmetic("ceildivsi", x.shape[axis], 2))
        halves = [self.extract(x, shape, axis, 0, stride) for stride in (1, 2)]
        operands = [(each, LOOPS) for each in (*halves, self.empty(shape))]
        return self.generic(LOOPS, operands, self.op(self.add, "%e0", "%e1"))

    def spread(self, x):
        """Rows with gaps between them, as before a transposed convolution."""
        axis, x = self.random.randrange(3), self.pointwise(x)
        shape = _with(x.shape, axis, self.arithmetic("muli", x.shape[axis], 2))
        if self.is_large(shape):
            return None
        strides = _with((1, 1, 1), axis, self.random.choice([1, 2]))
        part = " ".join(
            f"[{', '.join(map(str, row))}]" for row in ((0, 0, 0), x.shape, strides)
        )
        types = f"{self.type(x.shape)} into {self.type(shape)}"
        into = self.zeros(shape).name
        return self.tensor(
            f"tensor.insert_slice {x.name} into {into}{part} : {types}", shape
        )

    def gated(self, x):
        """An elementwise op on split dimensions, between products on joined ones."""
        if _is_open(x.shape[2]) or not (a := self.dense(x)):
            return None
        b = self.dense(x, a.shape[2])
        operands = [(a, LOOPS), (b, LOOPS), (self.argument(a.shape[2:]), "c")]
        body = self.op(self.max, "%e0", "%e2", "%s") + self.op(self.add, "%s", "%e1")
        return self.dense(
            self.generic(LOOPS, [*operands, (self.empty(a.shape), LOOPS)], body)
        )

    def concat(self, x):
        axis, other = self.random.randrange(3), self.pointwise(x)
        shape = _with(x.shape, axis, self.arithmetic("muli", x.shape[axis], 2))
        if self.is_large(shape):
            return None
        types = f"({self.type(x.shape)}, {self.type(x.shape)}) -> {self.type(shape)}"
        return self.tensor(
            f"tensor.concat dim({axis}) {other.name}, {x.name} : {types}", shape
        )

    def moving_slice(self, x):
        """The later half of an elementwise result, from an offset that is no constant."""
        axis, x = self.random.randrange(3), self.pointwise(x)
        whole = self.index(x.shape[axis])
        offset = self.value(f"arith.divui {whole}, {self.index(2)} : index")
        shape = _with(x.shape, axis, self.arithmetic("ceildivsi", x.shape[axis], 2))
        return self.extract(x, shape, axis, offset)

    def gather(self, x):
        """Every third element of an elementwise result, along one axis."""
        axis, x = self.random.randrange(3), self.pointwise(x)
        shape = _with(x.shape, axis, self.arithmetic("ceildivsi", x.shape[axis], 3))
        body = "".join(f"%i{n} = linalg.index {n} : index\n" for n in range(3))
        body += f"%at = arith.muli %i{axis}, {self.index(3)} : index\n"
        indices = ", ".join(_with(("%i0", "%i1", "%i2"), axis, "%at"))
        body += f"%r = tensor.extract {x.name}[{indices}] : {self.type(x.shape)}"
        return self.generic(LOOPS, [(self.empty(shape), LOOPS)], body)

    def broadcast(self, x):
        """A read of `y[size == 1 ? 0 : i]`, as front ends write it for an open size."""
        axis, y = self.random.randrange(3), self.pointwise(x)
        if self.random.randrange(2):
            one_row = self.arithmetic("ceildivsi", x.shape[axis], 10_000)
            y = self.extract(y, _with(x.shape, axis, one_row), axis, 0)
        size = self.index(y.shape[axis])
        is_one = self.value(f"arith.cmpi eq, {size}, {self.index(1)} : index")
        body = "".join(f"%i{n} = linalg.index {n} : index\n" for n in range(3))
        body += f"%at = arith.select {is_one}, {self.index(0)}, %i{axis} : index\n"
        indices = ", ".join(_with(("%i0", "%i1", "%i2"), axis, "%at"))
        body += f"%y = tensor.extract {y.name}[{indices}] : {self.type(y.shape)}\n"
        body += self.op(self.add, "%e0", "%y")
        return self.generic(LOOPS, [(x, LOOPS), (self.empty(x.shape), LOOPS)], body)

    def flattened(self, x):
        """An elementwise op on joined dimensions, between ops on split ones, or a sum."""
        flat, loops = self.joined(self.pointwise(x)), LOOPS[:2]
        body = "%i = linalg.index 0 : index\n" + self.from_index("%i", "%k")
        body += self.op(self.add, "%e0", "%e1", "%s") + self.op(self.add, "%s", "%k")
        operands = [flat, self.joined(x), self.empty(flat.shape)]
        y = self.generic(loops, [(each, loops) for each in operands], body)
        if self.random.randrange(2):
            return self.pointwise(self.split(y, x.shape))
        sums = self.zeros(flat.shape[1:]), loops[1:]
        body = self.op(self.add, "%e1", "%e0")
        self.results.append(self.generic(loops, [(y, loops), sums], body))

    def heads(self, x):
        """A concatenation of parts that are reshaped after they are computed."""
        shape = _with(x.shape, 0, self.arithmetic("muli", x.shape[0], 2))
        if self.is_large(shape):
            return None
        second = self.random.choice([x, self.pointwise(x)])
        a, b = self.joined(self.pointwise(x)), self.joined(second)
        flat = (self.arithmetic("muli", a.shape[0], 2), a.shape[1])
        types = f"({self.type(a.shape)}, {self.type(b.shape)}) -> {self.type(flat)}"
        both = self.tensor(f"tensor.concat dim(0) {a.name}, {b.name} : {types}", flat)
        return self.split(both, shape)

    def generated(self, shape):
        """A tensor from its indices alone, such as a causal mask."""
        body = f"""%i = linalg.index {len(shape) - 2} : index
            %j = linalg.index {len(shape) - 1} : index
            %d = arith.maxsi %i, %j : index
            %m = arith.remui %d, {self.index(3)} : index\n""" + self.from_index(
            "%m", "%r"
        )
        loops = LOOPS[-len(shape) :]
        return self.generic(loops, [(self.empty(shape), loops)], body), loops

    def mask(self, x):
        key = "mask", x.shape[1:]
        if key not in self.indices:
            self.indices[key] = self.generated(x.shape[1:])
        operands = [(x, LOOPS), self.indices[key], (self.empty(x.shape), LOOPS)]
        return self.generic(LOOPS, operands, self.op(self.add, "%e0", "%e1"))

    def attention(self, x):
        square = _with(x.shape, 2, x.shape[1])
        if self.is_large(square):
            return None
        if self.element == "f32" and self.random.randrange(2):
            mask, _ = self.generated(square)
            return self.named(
                "tm_tensor.attention", [x, x, x, mask], self.empty(x.shape)
            )
        keys = self.transpose(x, [0, 2, 1])
        scores = self.named("linalg.batch_matmul", [x, keys], self.zeros(square))
        weights = self.rows(self.mask(scores), axis=2)
        return self.named("linalg.batch_matmul", [weights, x], self.zeros(x.shape))

    def rows(self, x, axis=None):
        """A softmax, or a sort of integers."""
        axis, type_ = (
            self.random.randrange(3) if axis is None else axis,
            self.type(x.shape),
        )
        if self.element == "f32":
            return self.named(
                f"linalg.softmax dimension({axis})", [x], self.empty(x.shape)
            )
        text = f"""tm_tensor.sort dimension({axis}) outs({self.typed(x)}) {{
          ^bb0(%a: i32, %b: i32):
            %less = arith.cmpi slt, %a, %b : i32
            tm_tensor.yield %less : i1
          }} -> {type_}"""
        return self.tensor(text, x.shape)

    def gradient(self, x):
        """A second result, which sums over all rows as a weight's gradient does."""
        if not _is_open(x.shape[2]):
            sums, y = self.zeros((x.shape[2], x.shape[2])), self.pointwise(x)
            operands = [(x, LOOPS), (y, ("a", "b", "d")), (sums, ("c", "d"))]
            self.results.append(
                self.generic((*LOOPS, "d"), operands, self.multiply_add())
            )

    def printing(self, x):
        """An op with an effect, which must run once and in order."""
        if not self.random.randrange(3):
            body = f"vector.print %e0 : {self.element}\n" + self.op(
                self.add, "%e0", "%e0"
            )
            return self.generic(LOOPS, [(x, LOOPS), (self.empty(x.shape), LOOPS)], body)

    def checked(self, x):
        """A batch norm, which asserts something of its statistics amid the other ops."""
        if _is_open(x.shape[2]):
            return None
        x, statistics = self.dense(x, x.shape[2]) or x, self.argument(x.shape[2:])
        compare = "cmpf oeq" if self.element == "f32" else "cmpi eq"
        body = self.op(compare + ",", "%e0", "%e0", "%ok") + 'cf.assert %ok, "a NaN"\n'
        body += self.op(self.add, "%e0", self.three)
        operands = [(statistics, "c"), (self.empty(statistics.shape), "c")]
        shift = self.generic("c", operands, body)
        operands = [(x, LOOPS), (shift, "c"), (self.empty(x.shape), LOOPS)]
        return self.generic(LOOPS, operands, self.op(self.add, "%e0", "%e1"))

    def loop(self, x):
        """A wide layer inside a loop of the program's own."""
        if _is_open(x.shape[2]):
            return None
        self.count += 1
        result, carried = f"%v{self.count}", Tensor(f"%x{self.count}", x.shape)
        bounds = f"{self.index(0)} to {self.index(2)} step {self.index(1)}"
        carry = f"iter_args({carried.name} = {x.name}) -> ({self.type(x.shape)})"
        self.lines.append(f"{result} = scf.for %t{self.count} = {bounds} {carry} {{")
        outside, y = set(self.indices), carried
        for width in 8, x.shape[2]:
            weights, sums = (
                self.argument((y.shape[2], width)),
                self.zeros(_with(x.shape, 2, width)),
            )
            operands = [(y, ("a", "b", "k")), (weights, ("k", "c")), (sums, LOOPS)]
            y = self.generic((*LOOPS, "k"), operands, self.multiply_add())
        self.lines.append(f"scf.yield {self.typed(y)}\n}}")
        # What the body has made is out of sight after it, but for the constants.
        self.indices = {
            k: v
            for k, v in self.indices.items()
            if isinstance(k, int) or (k in outside and isinstance(v, str))
        }
        return Tensor(result, x.shape)
