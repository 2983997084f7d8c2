"""
Tools that change one of xDSL's op classes in place.

Stock ops cannot be subclassed, since xDSL looks ops up by their exact class. Parsers
and verifiers only ever accept more than before. Printers change for everyone only where
the stock one would lose something; the rest waits until we are asked for.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from xdsl.ir import Attribute, Operation, OpTraits
from xdsl.irdl import (
    IRDLAttrConstraint,
    IRDLOperation,
    OperandDef,
    OptionalPropertyAccessor,
    OptPropertyDef,
    RangeOf,
    VariadicDef,
    VarIRConstruct,
    irdl_op_arg_definition,
    irdl_to_attr_constraint,
)
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.printer import Printer
from xdsl.traits import HasCanonicalizationPatternsTrait, OpTrait
from xdsl.utils.exceptions import VerifyException

from xdsl_bufferize.compat.asking import choose, is_asked, unasked_value

_OpT = TypeVar("_OpT", bound=IRDLOperation)
_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])


def assign(owner: object, name: str, value: object) -> None:
    """Replace an attribute that type checkers take to be fixed, such as a method."""
    setattr(owner, name, value)


def wrap(owner: object, name: str) -> Callable[[_FunctionT], _FunctionT]:
    """Replace a method by a function that takes the stock one as its first argument."""
    stock = getattr(owner, name)

    def replace(function: _FunctionT) -> _FunctionT:
        def method(*arguments: Any, **named: Any) -> Any:
            return function(stock, *arguments, **named)

        assign(owner, name, method)
        return function

    return replace


def set_parser(cls: type[_OpT], parse: Callable[[type[_OpT], Parser], _OpT]) -> None:
    assign(cls, "parse", classmethod(parse))


def set_printer(
    cls: type[_OpT],
    print: Callable[[_OpT, Printer], None],
    *,
    needed: Callable[[_OpT], object] | None = None,
) -> None:
    """
    Print the op with `print` once the package is asked for. Until then, use it only for
    the ops for which `needed` holds.
    """
    stock: Any = unasked_value(cls, "print")

    def print_faithfully(op: _OpT, printer: Printer) -> None:
        (print if needed and needed(op) else stock)(op, printer)

    choose(cls, "print", print_faithfully if needed else stock, print)


def always(op: IRDLOperation) -> bool:
    return True


def has_attributes(op: IRDLOperation) -> bool:
    return bool(op.attributes)


def set_format(
    cls: type[_OpT], format: str, *, needed: Callable[[_OpT], object] | None = None
) -> None:
    """Parse and print by a declarative assembly format."""
    # Most formats are never used, and compiling them all would slow every start.
    program = cache(lambda: FormatProgram.from_str(format, cls.get_irdl_definition()))
    set_parser(cls, lambda cls, parser: program().parse(parser, cls))
    set_printer(cls, lambda op, printer: program().print(printer, op), needed=needed)


def set_type(cls: type[IRDLOperation], name: str, types: IRDLAttrConstraint) -> None:
    """Replace the constraint on an operand or a result."""
    definition = cls.get_irdl_definition()
    field = dict[str, Any]([*definition.operands, *definition.results])[name]
    constraint = irdl_to_attr_constraint(types)
    variadic = isinstance(field, VariadicDef)
    field.constr = RangeOf(constraint) if variadic else RangeOf(constraint).of_length(1)


def set_optional_property(
    cls: type[IRDLOperation],
    name: str,
    types: IRDLAttrConstraint,
    default: Attribute | None = None,
) -> None:
    """Add a property that may be absent, or let an existing one be absent."""
    definition = OptPropertyDef(irdl_to_attr_constraint(types), default)
    cls.get_irdl_definition().properties[name] = definition
    cls.get_irdl_definition().accessor_names[name] = name, "property"
    assign(cls, name, OptionalPropertyAccessor(name, default))


def accept_also(cls: type[_OpT], verify: Callable[[_OpT], None]) -> None:
    """Accept an op that the stock verifier refuses, if `verify` does not raise."""
    stock = cls.verify_

    def verify_either(op: _OpT) -> None:
        try:
            stock(op)
        except (VerifyException, AssertionError, AttributeError, ValueError) as refusal:
            cls.get_irdl_definition().verify(op)
            try:
                verify(op)
            except VerifyException:
                if isinstance(refusal, VerifyException):
                    raise refusal from None
                raise

    assign(cls, "verify_", verify_either)


def set_traits(
    cls: type[IRDLOperation],
    *added: OpTrait,
    without: type[OpTrait] | tuple[type[OpTrait], ...] = (),
) -> None:
    """Change the traits of this op alone, although it may share them with others."""
    before = cls.traits
    traits = OpTraits(
        lambda: (*(trait for trait in before if not isinstance(trait, without)), *added)
    )
    cls.get_irdl_definition().traits = traits
    assign(cls, "traits", traits)


def add_trait_when_asked(cls: type[IRDLOperation], trait: OpTrait) -> None:
    """
    Give the op a trait only while the package is asked for. This suits memory effects,
    which change what xDSL's own passes erase and merge.
    """
    before = cls.traits
    choose(cls, "traits", before, OpTraits(lambda: (*before, trait)))


def add_canonicalization(
    cls: type[IRDLOperation],
    patterns: Callable[[], tuple[RewritePattern, ...]],
    is_ours: Callable[[Operation], bool],
) -> None:
    """
    Let `canonicalize` try more patterns on an op, after those that it has.
    `patterns` is called on first use. A stock pattern goes if its class is the
    attribute `replaces` of a new one. Until we are asked for, all this holds only for
    the ops that `is_ours` picks.
    """
    # Several such traits on one op would run in an order that changes between runs.
    earlier = cls.get_traits_of_type(HasCanonicalizationPatternsTrait)

    @cache
    def stock() -> tuple[RewritePattern, ...]:
        return tuple(each for trait in earlier for each in trait.get_patterns(cls))

    @cache
    def merged() -> tuple[RewritePattern, ...]:
        ours = patterns()
        replaced = tuple(getattr(each, "replaces", ()) for each in ours)
        return (*(each for each in stock() if not isinstance(each, replaced)), *ours)

    class Either(RewritePattern):
        def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /):
            for pattern in merged() if is_asked() or is_ours(op) else stock():
                pattern.match_and_rewrite(op, rewriter)
                if rewriter.has_done_action:
                    return

    class Merged(HasCanonicalizationPatternsTrait):
        @classmethod
        def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
            return (Either(),)

    set_traits(cls, Merged(), without=HasCanonicalizationPatternsTrait)


def set_operands(cls: type[IRDLOperation], **operands: OperandDef) -> None:
    """Replace the list of an op's operands. Accessors of other names stay."""
    definition = cls.get_irdl_definition()
    definition.operands = list(operands.items())
    accessors: dict[str, Any] = {}
    irdl_op_arg_definition(accessors, VarIRConstruct.OPERAND, definition)
    for name, accessor in accessors.items():
        assign(cls, name, accessor)
