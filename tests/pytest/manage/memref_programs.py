"""Seeded memref programs that free nothing, and pass buffers along every kind of edge."""

import random
from contextlib import contextmanager

STATIC = "memref<4xi32>"
STRIDED = "memref<?xi32, strided<[?], offset: ?>>"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.type = self.random.choice([STATIC, STRIDED])
        # A copy at a return can be seen by a later write, so a program has calls or writes.
        self.writes = self.random.random() < 0.5
        self.rotates = self.random.random() < 0.3
        self.lines, self.callees, self.names = [], [], 0
        self.buffers, self.numbers = [], []
        self.depth, self.parallel, self.branching = 0, False, True

    def name(self, sigil="%"):
        self.names += 1
        return f"{sigil}v{self.names}"

    def line(self, text):
        self.lines.append("  " * self.depth + text)

    def op(self, text):
        self.line(f"{(name := self.name())} = {text}")
        return name

    def index(self, number):
        return self.op(f"arith.constant {number} : index")

    def below(self, limit):
        number = self.random.choice(self.numbers)
        mixed = self.op(
            f"arith.divui {number}, {self.index(self.random.choice([1, 1, 2, 3]))} : index"
        )
        return self.op(f"arith.remui {mixed}, {self.index(limit)} : index")

    def condition(self):
        return self.op(f"arith.cmpi eq, {self.below(2)}, {self.index(0)} : index")

    def pick(self):
        return self.random.choice(
            self.buffers[-4:] if self.random.random() < 0.7 else self.buffers
        )

    def picks(self, count):
        if self.random.random() < 0.5 and len(self.buffers) >= count:
            return self.random.sample(self.buffers[-count - 1 :], count)
        return [self.pick() for _ in range(count)]

    def fresh(self, count):
        return [self.name() for _ in range(count)]

    def types(self, values):
        return ", ".join([self.type] * len(values))

    def typed(self, values):
        return f"{', '.join(values)} : {self.types(values)}" if values else ""

    def declared(self, values):
        return ", ".join(f"{value}: {self.type}" for value in values)

    def assign(self, values):
        return f"{', '.join(values)} = " if values else ""

    @contextmanager
    def scope(self, buffers=(), numbers=(), branching=False):
        saved = self.buffers, self.numbers, self.branching
        self.buffers, self.numbers = (
            [*self.buffers, *buffers],
            [*self.numbers, *numbers],
        )
        self.branching = branching
        self.depth += 1
        yield
        self.depth -= 1
        self.buffers, self.numbers, self.branching = saved

    def statements(self):
        simple = (
            [self.allocate] * 3
            + [self.read] * 2
            + [self.select, self.view, self.write, self.call]
        )
        nested = [
            self.branch,
            self.loop,
            self.loop,
            self.while_loop,
            self.switch,
            self.region,
            self.forall,
        ]
        if self.branching:
            nested += [self.diamond, self.branch_loop] * 2
        for _ in range(self.random.randint(0, 9 if self.depth == 1 else 4)):
            self.random.choice(simple + nested if self.depth < 4 else simple)()

    def cast(self, value, type):
        return (
            value
            if type == self.type
            else self.op(f"memref.cast {value} : {type} to {self.type}")
        )

    def fill(self, value, type):
        number = self.op(
            f"arith.addi {self.below(50)}, {self.index(self.names)} : index"
        )
        element = self.op(f"arith.index_cast {number} : index to i32")
        self.line(f"linalg.fill ins({element} : i32) outs({value} : {type})")

    def allocate(self):
        type, size, kind = STATIC, "", self.random.randrange(8)
        if self.type == STRIDED and kind < 3:
            type = f"memref<{self.random.choice([1, 3, 8, 300])}xi32>"
        elif self.type == STRIDED and kind < 6:
            type = "memref<?xi32>"
            if kind == 3:
                size = self.op(
                    f"memref.dim {self.pick()}, {self.index(0)} : {self.type}"
                )
            elif kind == 4:
                size = self.op(
                    f"affine.min affine_map<(d) -> (d + 1, 5)>({self.below(9)})"
                )
            else:
                size = self.op(f"arith.addi {self.below(3)}, {self.index(1)} : index")
        value = self.op(f"memref.alloc({size}) : {type}")
        if self.random.random() < 0.15 and self.depth < 4:
            self.scratch_loop(value, type)
            if self.random.random() < 0.7:
                return
        self.fill(value, type)
        self.buffers.append(self.cast(value, type))

    def scratch_loop(self, value, type):
        iteration = self.name()
        self.line(
            f"scf.for {iteration} = {self.index(0)} to {self.below(3)} step {self.index(1)} {{"
        )
        with self.scope([], [iteration]):
            self.statements()
            self.fill(value, type)
            self.buffers.append(self.cast(value, type))
            self.statements()
        self.line("}")

    def read(self, value=None):
        value = value or self.pick()
        size = self.op(f"memref.dim {value}, {self.index(0)} : {self.type}")
        for at in self.index(0), self.op(f"arith.subi {size}, {self.index(1)} : index"):
            element = self.op(f"memref.load {value}[{at}] : {self.type}")
            self.line(f"vector.print {element} : i32")
        self.numbers.append(self.op(f"arith.index_cast {element} : i32 to index"))

    def write(self):
        if self.writes and not self.parallel:
            self.fill(self.pick(), self.type)

    def select(self):
        first, second = self.picks(2)
        self.buffers.append(
            self.op(f"arith.select {self.condition()}, {first}, {second} : {self.type}")
        )

    def view(self):
        value = self.pick()
        if self.type == STATIC:
            self.buffers.append(
                self.cast(
                    self.op(f"memref.cast {value} : {STATIC} to {STRIDED}"), STRIDED
                )
            )
            return
        size = self.op(f"memref.dim {value}, {self.index(0)} : {self.type}")
        half = self.op(f"arith.divui {size}, {self.index(2)} : index")
        rest = self.op(f"arith.subi {size}, {half} : index")
        self.buffers.append(
            self.op(
                f"memref.subview {value}[{half}] [{rest}] [1] : {STRIDED} to {STRIDED}"
            )
        )

    def call(self, callee=None):
        if callee is None and (self.writes or not self.callees):
            return
        name, inputs, outputs = callee or self.random.choice(self.callees)
        arguments, results = self.picks(inputs), self.fresh(outputs)
        number = self.left if callee else self.below(4)
        self.line(
            f"{self.assign(results)}func.call {name}({', '.join([number, *arguments])})"
            f" : (index, {self.types(arguments)}) -> ({self.types(results)})"
        )
        self.buffers += results

    def arm(self, count, branching=False):
        with self.scope(branching=branching):
            self.statements()
            self.line(f"scf.yield {self.typed(self.picks(count))}")

    def branch(self):
        results = self.fresh(self.random.randint(0, 3))
        self.line(
            f"{self.assign(results)}scf.if {self.condition()} -> ({self.types(results)}) {{"
        )
        self.arm(len(results))
        self.line("} else {")
        self.arm(len(results))
        self.line("}")
        self.buffers += results

    def switch(self):
        results = self.fresh(self.random.randint(1, 2))
        self.line(
            f"{self.assign(results)}scf.index_switch {self.below(3)} -> {self.types(results)}"
        )
        for label in "case 0", "case 1", "default":
            self.line(f"{label} {{")
            self.arm(len(results))
            self.line("}")
        self.buffers += results

    def region(self):
        results = self.fresh(self.random.randint(1, 2))
        self.line(
            f"{self.assign(results)}scf.execute_region -> ({self.types(results)}) {{"
        )
        self.arm(len(results), branching=True)
        self.line("}")
        self.buffers += results

    def forall(self):
        iteration, was = self.name(), self.parallel
        self.line(f"scf.forall ({iteration}) in (2) {{")
        self.parallel = True
        with self.scope([], [iteration]):
            self.statements()
        self.parallel = was
        self.line("}")

    def passed_on(self, slots):
        if self.rotates or self.random.random() < 0.2:
            return self.random.sample(slots, len(slots))
        return [slot if self.random.random() < 0.3 else self.pick() for slot in slots]

    def loop(self):
        count = self.random.randint(1, 4)
        iteration, slots, results = self.name(), self.fresh(count), self.fresh(count)
        iterations = (
            self.below(4)
            if self.random.random() < 0.5
            else self.index(self.random.randrange(5))
        )
        inits = ", ".join(
            f"{slot} = {init}"
            for slot, init in zip(slots, self.picks(count), strict=True)
        )
        self.line(
            f"{self.assign(results)}scf.for {iteration} = {self.index(0)} to {iterations} step {self.index(1)}"
            f" iter_args({inits}) -> ({self.types(slots)}) {{"
        )
        with self.scope(slots, [iteration]):
            self.statements()
            self.line(f"scf.yield {self.typed(self.passed_on(slots))}")
        self.line("}")
        self.buffers += results

    def while_loop(self):
        before, after = (
            self.fresh(self.random.randint(0, 2)),
            self.fresh(self.random.randint(0, 3)),
        )
        (iteration, same, last), results, iterations = (
            self.fresh(3),
            self.fresh(len(after)),
            self.below(3),
        )
        inits = zip(
            [iteration, *before], [self.index(0), *self.picks(len(before))], strict=True
        )

        def types(values):
            return ", ".join(["index", *[self.type] * len(values)])

        self.line(
            f"{self.assign([last, *results])}scf.while ({', '.join(f'{a} = {b}' for a, b in inits)})"
            f" : ({types(before)}) -> ({types(after)}) {{"
        )
        with self.scope(before, [iteration]):
            self.statements()
            again = self.op(f"arith.cmpi ult, {iteration}, {iterations} : index")
            self.line(
                f"scf.condition({again}) {', '.join([iteration, *self.picks(len(after))])} : {types(after)}"
            )
        self.line("} do {")
        self.line(
            f"^bb0({', '.join([f'{same}: index', *(f'{v}: {self.type}' for v in after)])}):"
        )
        with self.scope(after, [same]):
            self.statements()
            following = self.op(f"arith.addi {same}, {self.index(1)} : index")
            self.line(
                f"scf.yield {', '.join([following, *self.picks(len(before))])} : {types(before)}"
            )
        self.line("}")
        self.buffers += results

    def diamond(self):
        then, other, join = (self.name("^") for _ in range(3))
        slots = self.fresh(self.random.randint(1, 2))
        direct = self.random.random() < 0.4
        target = f"{join}({self.typed(self.picks(len(slots)))})" if direct else other
        self.line(f"cf.cond_br {self.condition()}, {then}, {target}")
        for block in [then] if direct else [then, other]:
            self.line(f"{block}:")
            with self.scope(branching=True):
                self.statements()
                self.line(f"cf.br {join}({self.typed(self.picks(len(slots)))})")
        self.line(f"{join}({self.declared(slots)}):")
        self.buffers += slots

    def branch_loop(self):
        head, body, after = (self.name("^") for _ in range(3))
        iteration, slots, result = (
            self.name(),
            self.fresh(self.random.randint(1, 3)),
            self.name(),
        )
        types, iterations = f"index, {self.types(slots)}", self.below(4)
        self.line(
            f"cf.br {head}({', '.join([self.index(0), *self.picks(len(slots))])} : {types})"
        )
        self.line(f"{head}({iteration}: index, {self.declared(slots)}):")
        self.buffers += slots
        self.numbers.append(iteration)
        if self.random.random() < 0.5:
            self.allocate()
        again = self.op(f"arith.cmpi ult, {iteration}, {iterations} : index")
        self.line(f"cf.cond_br {again}, {body}, {after}({self.typed([self.pick()])})")
        self.line(f"{body}:")
        with self.scope(branching=True):
            self.statements()
            following = self.op(f"arith.addi {iteration}, {self.index(1)} : index")
            back = f"{head}({', '.join([following, *self.passed_on(slots)])} : {types})"
            if self.random.random() < 0.3:
                self.line(
                    f"cf.cond_br {self.condition()}, {back}, {after}({self.typed([self.pick()])})"
                )
            else:
                self.line(f"cf.br {back}")
        self.line(f"{after}({self.declared([result])}):")
        self.buffers.append(result)

    def recurse(self, callee, number):
        result = self.name()
        deeper = self.op(f"arith.cmpi ugt, {number}, {self.index(0)} : index")
        self.line(f"{result} = scf.if {deeper} -> ({self.type}) {{")
        with self.scope():
            self.left = self.op(f"arith.subi {number}, {self.index(1)} : index")
            self.call(callee)
            self.line(f"scf.yield {self.typed([self.pick()])}")
        self.line(f"}} else {{ scf.yield {self.typed([self.pick()])} }}")
        self.buffers.append(result)

    def function(self):
        callee = self.name("@"), self.random.randint(1, 2), self.random.randint(1, 3)
        number, arguments = self.name(), self.fresh(callee[1])
        self.line(
            f"func.func {self.random.choice(['', 'private ', 'private '])}{callee[0]}({number}: index,"
            f" {self.declared(arguments)}) -> ({self.types(range(callee[2]))}) {{"
        )
        with self.scope(arguments, [number], branching=True):
            if self.random.random() < 0.3:
                self.buffers.append(
                    self.cast(self.op(f"memref.get_global @data : {STATIC}"), STATIC)
                )
            self.statements()
            if not self.writes and not self.callees and self.random.random() < 0.3:
                self.recurse(callee, number)
                self.random.choice([self.allocate, self.select, self.read])()
            for _ in range(self.random.randrange(3)):
                self.read()
            self.line(f"return {self.typed(self.picks(callee[2]))}")
        self.line("}")
        self.callees.append(callee)

    def module(self):
        self.line(f'memref.global "private" @data : {STATIC} = dense<[1, 2, 3, 4]>')
        for _ in range(1 if self.writes else self.random.randint(1, 3)):
            self.function()
        iteration = self.name()
        self.line("func.func @main() {")
        self.line(
            f"scf.for {iteration} = {self.index(0)} to {self.index(4)} step {self.index(1)} {{"
        )
        with self.scope([], [iteration]):
            for _ in range(2):
                self.fill(value := self.op(f"memref.alloc() : {STATIC}"), STATIC)
                self.buffers.append(self.cast(value, STATIC))
            self.left = iteration
            self.call(self.callees[-1])
            for result in self.buffers[-self.callees[-1][2] :]:
                if self.random.random() < 0.8:
                    self.read(result)
        self.line("}\nreturn\n}")
        return "\n".join(self.lines)


def memref_program(seed):
    return Writer(seed).module()
