"""The globals that hold a module's constant tensors."""

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute

from xdsl_bufferize.ir.build.memref_builder import alignment_attribute
from xdsl_bufferize.value_types.shaped import BufferType, element_of, shape_of


class SymbolNames:
    """Hands out names that no symbol of a module has."""

    def __init__(self, module: ModuleOp) -> None:
        names = (op.get_attr_or_prop("sym_name") for op in module.body.ops)
        self._taken = {name.data for name in names if isinstance(name, StringAttr)}
        self._suffix: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            number = self._suffix[stem] = self._suffix.get(stem, -1) + 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


class Globals:
    """One global for each distinct constant."""

    def __init__(self, module: ModuleOp, alignment: int) -> None:
        self._names = SymbolNames(module)
        self._alignment = alignment_attribute(alignment)
        self._name_of: dict[tuple[Attribute, BufferType], str] = {}
        self.ops: dict[str, memref.GlobalOp] = {}
        """These globals have not been added to the module yet."""

    def name_of(
        self, elements: Attribute, type_: BufferType, location: LocationAttr
    ) -> str:
        if (name := self._name_of.get((elements, type_))) is None:
            parts = "x".join(map(str, (*shape_of(type_), element_of(type_))))
            stem = "".join(c if c.isalnum() else "_" for c in parts)
            name = self._name_of[elements, type_] = self._names.fresh(
                f"__constant_{stem}"
            )
            op = self.ops[name] = memref.GlobalOp.get(
                StringAttr(name),
                type_,
                elements,
                constant=UnitAttr(),
                alignment=self._alignment,
            )
            op.location = location
        return name
