"""Makes a function's pruned arguments ready, at whatever level it is.

The pattern runs along the summed loop of an argument's products. Before lowering, those are found
by raising a copy of the program.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparse_arguments import (
    WeightView,
    lowered_views,
    pattern_of,
    pruned_arguments,
)
from tilewright.hardware.neuron.packing import PackedWeights, unpack
from tilewright.hardware.neuron.patterns import kept_and_total
from tilewright.hardware.numerics import Array
from tilewright.interpreter.arguments import Deferred, argument_shape, describe_argument
from tilewright.interpreter.sparse_arguments import checked_weights, matrices_in
from tilewright.passes.gemm.raise_gemm import RaiseGemm
from tilewright.passes.linalg.linalg_to_nki import ConvertLinalgToNki
from tilewright.passes.pipeline import apply_passes
from tilewright.passes.tensors.bufferize import Bufferize
from tilewright.support.diagnostics import TilewrightError, handling, located, warn
from tilewright.support.locations import location_of
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.driver.specialising import with_sizes


def with_patterns(
    context: Context,
    function: func.FuncOp,
    arguments: Sequence[object],
    inputs: Sequence[str],
    random: Collection[int],
    seed: int,
) -> list[object]:
    """Gives the `random` arguments their patterns, and checks the others."""
    found, pruned = list(arguments), pruned_arguments(function)
    views = _views(context, function, arguments) if pruned else []
    for argument in (a for a in pruned if all(view.argument != a.index for view in views)):
        warn(
            f"{describe_argument(function, argument.index)} is not checked to be "
            f"{pattern_of(argument)}: it is no operand of a product that can be sparse",
            location_of(function),
        )
    for view in views:
        at, given = view.argument, found[view.argument]
        source = f", from {inputs[at]}," if at < len(inputs) else ""
        with located(location_of(function), f"{describe_argument(function, at)}{source} "):
            if at not in random:
                checked_weights(function, view, given)
                continue
            pattern, generator = pattern_of(function.args[at]), np.random.default_rng([seed, at, 1])
            shape = argument_shape(given, memref_type(function.args[at]))
            later = Deferred(shape, partial(_thinned, given, view, str(pattern), generator))
            found[at] = later if isinstance(given, Deferred) else later.make()
    return found


def unpacked(context: Context, function: func.FuncOp, arguments: Sequence[object]) -> list[object]:
    """With the packed weights that are given for a pruned argument as its dense ones."""
    found = list(arguments)
    given = {a.index: arguments[a.index] for a in pruned_arguments(function)}
    packed = {at: each for at, each in given.items() if isinstance(each, PackedWeights)}
    for at, each in packed.items():
        with located(location_of(function), f"{describe_argument(function, at)} "):
            if not memref_type(function.args[at]).has_static_shape():
                raise TilewrightError("has a dynamic shape, expected its weights dense")
            found[at] = Deferred(memref_type(function.args[at]).get_shape(), partial(unpack, each))
    views = {view.argument: view for view in _views(context, function, found)} if packed else {}
    for at, each in packed.items():
        is_along_rows = at in views and views[at].strides[-2] == 1
        is_transposed = (
            is_along_rows and each.shape[::-1] == memref_type(function.args[at]).get_shape()
        )
        # A square matrix may fit its pattern both ways, so only its file can say which is meant.
        if each.transposed is not None and each.shape[0] == each.shape[1]:
            is_transposed = each.transposed
        found[at] = unpack(each).T if is_transposed else unpack(each)
    return found


def _views(
    context: Context, function: func.FuncOp, arguments: Sequence[object]
) -> list[WeightView]:
    if lowered := lowered_views(function):
        return lowered
    # Most programs have no pruned argument, and start more quickly without the lowering.
    from tilewright.passes.linalg.sparse_weights import weight_views
    from tilewright.passes.noalias import NoAlias

    module = function.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    *passes, _ = with_sizes([Bufferize(), RaiseGemm(), ConvertLinalgToNki()], function, arguments)
    with handling(lambda _: None):
        apply_passes(context, copy := module.clone(), passes)
    raised = find_entry(copy, function.sym_name.data)
    return list(dict.fromkeys(weight_views(raised, NoAlias(copy))))


def _thinned(
    given: object, view: WeightView, pattern: str, generator: np.random.Generator
) -> Array:
    """With zeros at all but some random places of each group."""
    array = np.array(given.make() if isinstance(given, Deferred) else given, order="C")
    (kept, total), matrices = kept_and_total(pattern), matrices_in(array, view)
    *batches, k, m = view.sizes
    is_dropped = np.broadcast_to(np.arange(total) >= kept, (*batches, m, -(-k // total), total))
    is_dropped = generator.permuted(is_dropped, axis=-1).reshape(*batches, m, -1)
    matrices[is_dropped[..., :k].swapaxes(-1, -2)] = 0
    return array
