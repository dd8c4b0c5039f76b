"""Writes a layer as StableHLO, as JAX would, and computes it in float64 as it goes."""

import math
import operator
import re

import numpy as np
from levels import rounded

FUNCTIONS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "negate": np.negative,
    "exponential": np.exp,
    "tanh": np.tanh,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
}
INTEGERS = {
    "i32": np.int32,
    "i1": lambda x: x > 0,
    "i8": lambda x: np.int8(np.clip(60 * x, -128, 127)),
}
STARTS = {"add": 0.0, "multiply": 1.0, "maximum": -np.inf, "minimum": np.inf}


class Layer:
    def __init__(self, seed=0):
        self.lines, self.arguments, self._random = [], [], np.random.default_rng(seed)

    def argument(self, *shape, element="f32"):
        values = self._random.standard_normal(shape)
        values = INTEGERS[element](values) if element in INTEGERS else rounded(values, element)
        self.arguments.append(found := Tensor(self, f"%a{len(self.arguments)}", values, element))
        return found

    def emit(self, text, values, element, *operands):
        result = Tensor(self, f"%v{len(self.lines)}", np.asarray(values), element)
        types = f"({', '.join(each.type for each in operands)}) -> " * bool(operands)
        self.lines.append(f"{result.name} = {text} : {types}{result.type}")
        return result

    def constant(self, value, element="f32"):
        if element != "f32":
            value = rounded(np.float64(value), element)
            return self.emit(f"stablehlo.constant dense<{float(value):e}>", value, element)
        bits = np.float32(value).view(np.uint32)
        return self.emit(f"stablehlo.constant dense<0x{bits:08X}>", np.float32(value), "f32")

    def iota(self, shape, dim):
        return self.emit(f"stablehlo.iota dim = {dim}", np.indices(shape)[dim], "i32")

    def text(self, *results):
        parameters = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        names, types = (", ".join(getattr(r, part) for r in results) for part in ("name", "type"))
        body = "\n".join(self.lines)
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {names} : {types} }}"

    @property
    def inputs(self):
        return [x.values if x.element in INTEGERS else np.float32(x.values) for x in self.arguments]


class Tensor:
    def __init__(self, layer, name, values, element):
        self.layer, self.name, self.values, self.element = layer, name, values, element
        self.shape = values.shape
        self.type = f"tensor<{'x'.join(map(str, (*self.shape, element)))}>"

    def _emit(self, text, values, *others, element=None):
        return self.layer.emit(text, values, element or self.element, self, *others)

    def apply(self, function, *others):
        operands = [
            self.layer.constant(x, self.element) if isinstance(x, int | float) else x
            for x in others
        ]
        shape = np.broadcast_shapes(self.shape, *(each.shape for each in operands))
        first, *rest = operands = [each.broadcast(shape) for each in (self, *operands)]
        name = f"{'chlo' if 'erf' in function else 'stablehlo'}.{function}"
        text = f"{name} {', '.join(each.name for each in operands)}"
        return first._emit(text, FUNCTIONS[function](*(each.values for each in operands)), *rest)

    def __add__(self, other):
        return self.apply("add", other)

    def __sub__(self, other):
        return self.apply("subtract", other)

    def __mul__(self, other):
        return self.apply("multiply", other)

    def __truediv__(self, other):
        return self.apply("divide", other)

    def __getitem__(self, key):
        bounds = ", ".join(
            ":".join(map(str, s.indices(n))) for s, n in zip(key, self.shape, strict=True)
        )
        return self._emit(f"stablehlo.slice {self.name} [{bounds}]", self.values[key])

    def broadcast(self, shape):
        dims = list(range(len(shape) - len(self.shape), len(shape)))
        text = f"stablehlo.broadcast_in_dim {self.name}, dims = {dims}"
        return (
            self if shape == self.shape else self._emit(text, np.broadcast_to(self.values, shape))
        )

    def reshape(self, *shape):
        return self._emit(f"stablehlo.reshape {self.name}", self.values.reshape(shape))

    def transpose(self, *order):
        text = f"stablehlo.transpose {self.name}, dims = {list(order)}"
        return self._emit(text, self.values.transpose(order))

    def to(self, element):
        text = f"stablehlo.convert {self.name}"
        return self._emit(text, rounded(self.values, element), element=element)

    def reduce(self, function, *dims):
        """It keeps the dimensions."""
        dims, start = [d % len(self.shape) for d in dims], self.layer.constant(STARTS[function])
        text = (
            f"stablehlo.reduce({self.name} init: {start.name}) "
            f"applies stablehlo.{function} across dimensions = {dims}"
        )
        found = self._emit(text, FUNCTIONS[function].reduce(self.values, tuple(dims)), start)
        return found.reshape(*(1 if d in dims else n for d, n in enumerate(self.shape)))

    def dot(self, other, batches=0):
        """Along its last dimension and the other's first after the batches."""
        shared, last = list(range(batches)), len(self.shape) - 1
        text = (
            f"stablehlo.dot_general {self.name}, {other.name}, "
            f"batching_dims = {shared} x {shared}, contracting_dims = [{last}] x [{batches}]"
        )
        return self._emit(text, self.values @ other.values, other, element="f32")

    def einsum(self, formula, other):
        """The result has the batches, then its own dimensions, and then the other's."""
        ours, theirs, kept = re.split(",|->", formula)
        batches, summed = ([c for c in theirs if c in ours and (c in kept) == k] for k in (1, 0))
        batches, summed = (
            " x ".join(str([*map(side.index, loops)]) for side in (ours, theirs))
            for loops in (batches, summed)
        )
        text = (
            f"stablehlo.dot_general {self.name}, {other.name}, "
            f"batching_dims = {batches}, contracting_dims = {summed}"
        )
        return self._emit(text, np.einsum(formula, self.values, other.values), other, element="f32")

    def causal(self, hidden):
        return self.where(self.below(0), hidden)

    def below(self, diagonal, direction="GE"):
        """Compares each row's number, plus `diagonal`, with each column's."""
        rows, columns = (self.layer.iota(self.shape, len(self.shape) - d) for d in (2, 1))
        if diagonal:
            rows += self.layer.emit(f"stablehlo.constant dense<{diagonal}>", diagonal, "i32")
        text = f"stablehlo.compare {direction}, {rows.name}, {columns.name}, SIGNED"
        seen = getattr(operator, direction.lower())(rows.values, columns.values)
        return rows._emit(text, seen, columns, element="i1")

    def where(self, seen, hidden):
        seen, other = (each.broadcast(self.shape) for each in (seen, self.layer.constant(hidden)))
        text = f"stablehlo.select {seen.name}, {self.name}, {other.name}"
        values = np.where(seen.values, self.values, other.values)
        return seen._emit(text, values, self, other, element="f32")

    def softmax(self, dim=-1):
        weights = (self - self.reduce("maximum", dim)).apply("exponential")
        return weights / weights.reduce("add", dim)

    def safe_softmax(self):
        """As PyTorch's attention has it: 0 for a row that is all minus infinity."""
        low, zero = (self.layer.constant(each).broadcast(self.shape) for each in (-np.inf, 0))
        text = f"stablehlo.compare EQ, {self.name}, {low.name}, FLOAT"
        each = self._emit(text, self.values == low.values, low, element="i1")
        true = self.layer.emit("stablehlo.constant dense<true>", True, "i1")
        text = (
            f"stablehlo.reduce({each.name} init: {true.name}) "
            f"applies stablehlo.and across dimensions = [{len(self.shape) - 1}]"
        )
        row = each._emit(text, each.values.all(-1), true).reshape(*self.shape[:-1], 1)
        hidden, weights = row.broadcast(self.shape), self.softmax()
        text = f"stablehlo.select {hidden.name}, {zero.name}, {weights.name}"
        values = np.where(hidden.values, 0, weights.values)
        return hidden._emit(text, values, zero, weights, element="f32")

    def normalised(self):
        centred = self - self.reduce("add", -1) / self.shape[-1]
        variance = (centred * centred).reduce("add", -1) / self.shape[-1]
        return centred * (variance + 1e-5).apply("rsqrt")
