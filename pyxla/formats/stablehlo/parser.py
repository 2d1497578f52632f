"""MLIR text to operations and regions.

The generic form, `"dialect.name"(operands) <{attributes}> (regions) : type`, is the same for every operation.
Most pretty forms are `dialect.name operands, key = value : type`; the others have a method each, in `_FORMS`.
Either way the attributes come out flat, under the keys of the generic form.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from pyxla.errors import ParseError
from pyxla.formats.stablehlo.attributes import ALIAS, AttributeParser, Attributes, Signature
from pyxla.formats.stablehlo.constants import Dense
from pyxla.formats.stablehlo.locations import read_location, resolve
from pyxla.formats.stablehlo.search import only_prose_follows
from pyxla.formats.stablehlo.syntax import Argument, Operation, Region
from pyxla.ir import Metadata, Shape

_VALUE = re.compile(r"%([\w$.-]++)(?:#0\b|(#\d++))?")
_RESULT = re.compile(r"%([\w$.-]++)(?:\s*+:\s*+(\d{1,9}))?")
_LABEL = re.compile(r"\^[\w$.-]++")
_KEY = re.compile(r"(\w++)\s*+=")
_INTEGER = re.compile(r"-?\d{1,19}")
_FORMAT = re.compile(r"e(\d{1,9})m(\d{1,9})")
_VISIBILITY = re.compile(r"public|private|nested")

_BARE_NAMES = {"module": "builtin.module", "func": "func.func", "call": "func.call", "return": "func.return"}
_DIALECTS = ("builtin", "func", "stablehlo", "chlo", "sdy")
_RECORDS = ("dimension_numbers", "channel_handle")  # how the keys end whose fields become attributes of their own
_WINDOW_KEYS = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}
_GENERIC_KEYS = {
    "broadcast": {"sizes": "broadcast_sizes"},
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "concatenate": {"dim": "dimension"},
    "dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "dynamic_iota": {"dim": "iota_dimension"},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "einsum": {"config": "einsum_config"},
    "fft": {"type": "fft_type", "length": "fft_length"},
    "get_dimension_size": {"dim": "dimension"},
    "iota": {"dim": "iota_dimension"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "reverse": {"dims": "dimensions"},
    "rng": {"distribution": "rng_distribution"},
    "rng_bit_generator": {"algorithm": "rng_algorithm"},
    "transpose": {"dims": "permutation"},
    "unary_einsum": {"config": "einsum_config"},
}


def _full_name(name: str) -> str:
    return _BARE_NAMES.get(name) or name.replace("mhlo.", "stablehlo.", 1)


class Parser(AttributeParser):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.locations: dict[str, Metadata] = {}

    def document(self) -> list[Operation]:
        """The operations at the top of the text. The aliases of locations between them go to `locations`."""
        operations: list[Operation] = []
        while self.position < len(self.text) and not self.ahead("{-#"):
            if alias := self.match(ALIAS):
                self.expect("=")
                if location := read_location(self):
                    self.locations[alias[0]] = resolve(location, self.locations)
                else:
                    self.define(alias[0])
            elif operations and only_prose_follows(self.text, self.position):
                break
            else:
                operations.append(self._operation())
        return operations

    def _operation(self) -> Operation:
        groups = []  # `%x:2, %y` gives [("x", 2), ("y", 1)]
        while self.ahead("%"):
            result = self.require(_RESULT, "a name")
            groups.append((result[1], int(result[2] or 1)))
            if not self.take(","):
                self.expect("=")
                break
        count = sum(size for _, size in groups)

        position, is_generic = self.position, self.ahead('"')
        name = self.word("an operation")
        op = Operation(_full_name(name), position, self.source.line(position))
        if "." not in op.name:
            raise self.error(f"expected an operation such as stablehlo.add, found {name[:40]!r}", position)
        try:
            (Parser._generic if is_generic else _FORMS.get(op.name, Parser._plain))(self, op)
        except ParseError:
            # Another dialect has a syntax of its own. In the generic form, only a list of blocks to jump to is new.
            dialect, is_new = op.name.partition(".")[0], not is_generic or self.ahead("[")
            if dialect not in _DIALECTS and is_new and not self.source.ends_at(self.position):
                raise self.other_dialect(dialect, position) from None
            raise
        if not is_generic and op.operand_types is None and count:  # a bare list of types ends with the results'
            del op.result_types[:-count]
        op.location = read_location(self)

        if groups and count != len(op.result_types):
            raise self.error(f"{name} has {len(op.result_types)} result type(s), but {count} name(s)", position)
        op.results = [f"{group}#{i}" if i else group for group, size in groups for i in range(size)]
        for key in [key for key, value in op.attributes.items() if key.endswith(_RECORDS) and isinstance(value, dict)]:
            op.attributes.update(op.attributes.pop(key))
        return op

    def _generic(self, op: Operation) -> None:
        self._operands(op)
        if self.take("<"):
            op.attributes = self.dictionary()
            self.expect(">")
        if self.take("("):
            op.regions.append(self._region())
            while self.take(","):
                op.regions.append(self._region())
            self.expect(")")
        self._tail(op)

    # Pieces that the forms share

    def _value(self) -> str:
        value = self.require(_VALUE, "a value such as %0")
        return value[1] + value[2] if value[2] else value[1]

    def _operands(self, op: Operation) -> None:
        op.operands += [self._value() for _ in self.items("(", ")")]

    def _integer(self) -> int:
        return int(self.require(_INTEGER, "an integer")[0])

    def _optional_dictionary(self) -> Attributes:
        return self.dictionary() if self.ahead("{") else {}

    def _keyword_dictionary(self, op: Operation) -> None:
        if self.take("attributes"):
            op.attributes |= self.dictionary()

    def _tail(self, op: Operation) -> None:
        """`{attributes} : types`, with which nearly every form ends."""
        if self.ahead("{"):
            op.attributes |= self.dictionary()
        self.expect(":")
        if self.signature_ahead():
            signature = self.signature()
            op.operand_types, op.result_types = signature.operands, signature.results
        else:
            op.result_types = self.types()
            if self.take("->"):
                op.operand_types, op.result_types = op.result_types, self.types()

    def _argument(self) -> Argument:
        name = self._value()
        self.expect(":")
        shape, attributes = self.type(), self._optional_dictionary()
        return Argument(name, shape, read_location(self), attributes)

    def _arguments(self) -> list[Argument]:
        return [self._argument() for _ in self.items("(", ")")]

    def _region(self, arguments: list[Argument] | None = None) -> Region:
        self.descend("{")
        if self.match(_LABEL):
            arguments = self._arguments() if self.ahead("(") else arguments
            self.expect(":")
        operations = []
        while not self.take("}"):
            operations.append(self._operation())
        self.ascend()
        return Region(arguments or [], operations)

    def _items(self, op: Operation) -> None:
        """Operands and `key = value` pairs, between commas."""
        keys = _GENERIC_KEYS.get(op.name.partition(".")[2], {})
        while not self.ahead((":", "{", ")")):
            if self.ahead("%"):
                op.operands.append(self._value())
            else:
                key = self.require(_KEY, "an operand, an attribute or ':'")[1]
                op.attributes[keys.get(key, key)] = self.attribute(typed=False)
                if key in ("batching_dims", "contracting_dims"):
                    self.expect("x")
                    side = key.removesuffix("dims") + "dimensions"
                    op.attributes |= {f"lhs_{side}": op.attributes.pop(key), f"rhs_{side}": self.attribute(typed=False)}
            if not self.take(","):
                break

    # The pretty forms

    def _plain(self, op: Operation) -> None:
        self._items(op)
        self._tail(op)

    def _module(self, op: Operation) -> None:
        if self.ahead("@"):
            op.attributes["sym_name"] = self.symbol()
        self._keyword_dictionary(op)
        op.regions = [self._region()]

    def _function(self, op: Operation) -> None:
        if visibility := self.match(_VISIBILITY):
            op.attributes["sym_visibility"] = visibility[0]
        op.attributes["sym_name"] = self.symbol()
        arguments = self._arguments()
        results: list[tuple[Shape, Attributes]] = []
        if self.take("->"):
            if self.ahead("("):
                results = [(self.type(), self._optional_dictionary()) for _ in self.items("(", ")")]
            else:
                results = [(self.type(), {})]
        op.attributes |= {
            "function_type": Signature([each.shape for each in arguments], [shape for shape, _ in results]),
            "arg_attrs": [each.attributes for each in arguments],
            "res_attrs": [attributes for _, attributes in results],
        }
        self._keyword_dictionary(op)
        op.regions = [self._region(arguments)]

    def _return(self, op: Operation) -> None:
        if self.ahead("%"):
            self._plain(op)
            op.operand_types, op.result_types = op.operand_types or op.result_types, []

    def _call(self, op: Operation) -> None:
        op.attributes["callee" if op.name == "func.call" else "call_target_name"] = self.symbol()
        self._operands(op)
        self._tail(op)

    def _composite(self, op: Operation) -> None:
        op.attributes["name"] = self.word()
        self._plain(op)

    def _constant(self, op: Operation) -> None:
        op.attributes = self._optional_dictionary()
        start, value = self.position, self.attribute() if self.ahead(("dense", "#")) else None
        if not isinstance(value, Dense):
            raise self.source.expected("dense<...>", start)
        op.attributes["value"], op.result_types = value, [value.shape]

    def _compare(self, op: Operation) -> None:
        op.attributes["comparison_direction"] = self.word("a direction such as LT")
        while self.take(","):
            if self.ahead("%"):
                op.operands.append(self._value())
            else:
                op.attributes["compare_type"] = self.word()
        self._tail(op)

    def _slice(self, op: Operation) -> None:
        op.operands = [self._value()]
        starts, limits, strides = [], [], []
        for _ in self.items("[", "]"):
            starts.append(self._integer())
            self.expect(":")
            limits.append(self._integer())
            strides.append(self._integer() if self.take(":") else 1)
        op.attributes = {"start_indices": starts, "limit_indices": limits, "strides": strides}
        self._tail(op)

    def _get_tuple_element(self, op: Operation) -> None:
        op.operands = [self._value()]
        self.expect("[")
        op.attributes["index"] = self._integer()
        self.expect("]")
        self._tail(op)

    def _reduce_precision(self, op: Operation) -> None:
        op.operands = [self._value()]
        self.expect(",", "format", "=")
        bits = self.require(_FORMAT, "a format such as e5m10")
        op.attributes = {"exponent_bits": int(bits[1]), "mantissa_bits": int(bits[2])}
        self._tail(op)

    def _convolution(self, op: Operation) -> None:
        self._operands(op)
        self.expect("dim_numbers", "=")
        op.attributes = self.convolution_labels()
        self.expect(",", "window", "=")
        op.attributes |= {_WINDOW_KEYS.get(key, key): value for key, value in self.dictionary().items()}
        self._tail(op)

    def _reduce(self, op: Operation) -> None:
        initials = []
        while self.take("("):
            op.operands.append(self._value())
            self.expect("init", ":")
            initials.append(self._value())
            self.expect(")")
            self.take(",")
        op.operands += initials
        applied = _full_name(self.word()) if self.take("applies") else None
        self.expect("across", "dimensions", "=")
        op.attributes["dimensions"] = self.attribute(typed=False)
        self._tail(op)
        if applied:  # the short form of a region with one operation
            scalars = [Shape(each.element_type) for each in op.result_types[:1]]
            step = Operation(applied, op.position, op.line, ["x", "y"], result_types=scalars, results=["z"])
            end = Operation("stablehlo.return", op.position, op.line, ["z"])
            op.regions = [Region([Argument(name, shape) for name in "xy" for shape in scalars], [step, end])]
        else:
            self.expect("reducer")
            # The text pairs each total with its term, but the region takes all the totals first.
            paired = [each for _ in initials for each in self._arguments()]
            op.regions = [self._region(paired[0::2] + paired[1::2])]

    def _while(self, op: Operation) -> None:
        names = []
        for _ in self.items("(", ")"):
            names.append(self._value())
            self.expect("=")
            op.operands.append(self._value())
        op.operand_types = op.result_types = self.types() if self.take(":") else []
        self._keyword_dictionary(op)
        arguments = list(map(Argument, names, op.result_types))
        for keyword in ("cond", "do"):
            self.expect(keyword)
            op.regions.append(self._region(arguments))

    def _top_k(self, op: Operation) -> None:
        self.expect("(")
        self._items(op)
        self.expect(")")
        self._tail(op)

    def _scan(self, op: Operation) -> None:
        self._operands(op)
        inputs = len(op.operands)
        self.expect("inits")
        self._operands(op)
        self.expect("dimension", "=")
        op.attributes = {"dimension": self._integer(), "operandSegmentSizes": [inputs, len(op.operands) - inputs]}
        self._keyword_dictionary(op)
        op.regions = [self._region()]
        self._tail(op)

    def _mesh(self, op: Operation) -> None:
        op.attributes["sym_name"] = self.symbol()
        self.expect("=")
        op.attributes |= {"mesh": self.bracketed(), **self._optional_dictionary()}

    def _sharding(self, op: Operation) -> None:
        """Any other operation of Shardy. Only its operands and its region matter: the rest says where data lives."""
        while not self.ahead((":", "(")):
            if self.ahead("%"):
                op.operands.append(self._value())
            elif self.ahead(("<", "[", "{")):
                self.bracketed()
            elif not self.match(_KEY):
                self.attribute(typed=False)
        if self.ahead("("):
            self._operands(op)
            while self.match(_KEY):
                self.bracketed()
            op.regions = [self._region(self._arguments())]
        self._tail(op)


_SHARDING = """all_gather all_reduce all_slice all_to_all collective_permute data_flow_edge func_data_flow_edge
    manual_computation named_computation propagation_barrier reduce_scatter replicated_to_unreduced reshard
    sharded_to_unreduced sharding_constraint sharding_group"""
SHARDING_OPERATIONS = [f"sdy.{name}" for name in _SHARDING.split()]

_FORMS: dict[str, Callable[[Parser, Operation], None]] = {
    "builtin.module": Parser._module,
    "chlo.scan": Parser._scan,
    "chlo.top_k": Parser._top_k,
    "func.call": Parser._call,
    "func.func": Parser._function,
    "sdy.mesh": Parser._mesh,
    "stablehlo.compare": Parser._compare,
    "stablehlo.composite": Parser._composite,
    "stablehlo.convolution": Parser._convolution,
    "stablehlo.custom_call": Parser._call,
    "stablehlo.get_tuple_element": Parser._get_tuple_element,
    "stablehlo.reduce": Parser._reduce,
    "stablehlo.reduce_precision": Parser._reduce_precision,
    "stablehlo.slice": Parser._slice,
    "stablehlo.topk": Parser._top_k,
    "stablehlo.while": Parser._while,
    **dict.fromkeys(["arith.constant", "chlo.constant", "sdy.constant", "stablehlo.constant"], Parser._constant),
    **dict.fromkeys(["func.return", "sdy.return", "stablehlo.return"], Parser._return),
    **dict.fromkeys(SHARDING_OPERATIONS, Parser._sharding),
}
