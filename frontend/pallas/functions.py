"""Builds the function around the kernels: their arrays, and the JAX code between them.

Calls that hold a kernel are inlined, and reshapes become views. Each run of other equations becomes
one `sparsecore.xla`, which XLA runs as it would anywhere.
"""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from itertools import groupby
from typing import Any

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.sparsecore.copies import CopyOp, SyncCopyOp, ViewOp
from tilewright.dialects.sparsecore.kernels import KernelOp
from tilewright.dialects.sparsecore.xla import XlaOp
from tilewright.dialects.verification import verify
from tilewright.frontend.pallas.control import CALLS, callee_of
from tilewright.frontend.pallas.emitter import Emitter, element_attribute, remove_unused
from tilewright.frontend.pallas.names import name_buffers
from tilewright.frontend.pallas.references import declare, is_semaphore, space_of_aval
from tilewright.frontend.pallas.translator import (
    Equation,
    Jaxpr,
    Translator,
    argument_names,
    class_name,
    inner_jaxprs,
    is_literal,
    location_in,
    name_value,
    opened,
    unsupported,
)
from tilewright.hardware.sparsecore.memories import Space
from tilewright.hardware.sparsecore.meshes import MeshAxis
from tilewright.support.diagnostics import Location, located
from tilewright.support.locations import location_attribute

_MESHES = {"ScalarSubcoreMesh": "scalar", "VectorSubcoreMesh": "vector"}


def is_for_sparsecore(params: Any) -> bool:
    """Whether these are the parameters of a `pl.kernel` on a SparseCore's mesh."""
    return any(class_name(mesh) in _MESHES for mesh in params.get("meshes", ()))


def holds_kernel(jaxpr: Jaxpr) -> bool:
    return any(is_for_sparsecore(eqn.params) or _hides_kernel(eqn) for eqn in jaxpr.eqns)


def _hides_kernel(eqn: Equation) -> bool:
    return any(map(holds_kernel, inner_jaxprs(eqn)))


def _array_type(aval: Any, is_signless: bool = False) -> MemRefType:
    return MemRefType(element_attribute(aval.dtype, is_signless), aval.shape)


def _is_written(ref: SSAValue, kernel: KernelOp) -> bool:
    """Only copies reach HBM, directly or through views."""
    users = [use.operation for use in ref.uses if kernel.is_ancestor(use.operation)]
    views = (view for op in users for view in op.results if isinstance(view.type, MemRefType))
    return any(isinstance(op, CopyOp) and op.dst is ref for op in users) or any(
        _is_written(view, kernel) for view in views
    )


class FunctionBuilder(Emitter):
    """Every array is a memref in HBM, which is written once."""

    def __init__(self, name: str, avals: Sequence[Any], arch: str, location: Location) -> None:
        with located(location, "an argument "):
            super().__init__(Block(arg_types=[_array_type(aval) for aval in avals]), location)
        self.arguments = self.block.args
        self._function = func.FuncOp(name, (self.block.arg_types, ()), Region(self.block))
        self._function.location = location_attribute(location)
        self._module = ModuleOp([self._function])
        set_architecture(self._module, arch)

    def finish(self, results: Sequence[SSAValue]) -> ModuleOp:
        self.insert(func.ReturnOp(*results))
        self._function.update_function_type()
        remove_unused(self.block)
        name_buffers(self._function)
        verify(self._module)
        return self._module

    def _allocate(self, aval: Any) -> SSAValue:
        return self.insert(memref.AllocOp([], [], _array_type(aval)))[0]

    def _view(self, array: SSAValue, declared: MemRefType) -> SSAValue:
        return array if array.type == declared else self._new_view(array, declared)

    def _new_view(self, array: SSAValue, declared: Attribute) -> SSAValue:
        (view,) = self.insert(ViewOp.build(operands=[array], result_types=[declared]))
        view.name_hint = array.name_hint
        return view

    def kernel(self, params: Any, arrays: Sequence[SSAValue]) -> list[SSAValue]:
        """Emits a `pl.kernel`, from the parameters of its equation, and gives its outputs."""
        with located(self.location, "the kernel "):
            if len(params["meshes"]) > 1 or params["external_meshes"]:
                raise unsupported("on several meshes at once")
            if any(map(is_semaphore, params["out_avals"])):
                raise unsupported("with a semaphore that outlives it")
            (mesh,), (jaxpr,) = params["meshes"], params["jaxprs"]
            arrays, outputs = list(arrays), [self._allocate(a) for a in params["out_avals"]]
            aliases: dict[int, int] = params["input_output_aliases"]
            for given, output in aliases.items():
                self.insert(memref.CopyOp(arrays[given], outputs[output]))
                arrays[given] = outputs[output]
            self._launch(mesh, jaxpr, [*arrays, *outputs], len(arrays))
        return outputs

    def _launch(self, mesh: Any, jaxpr: Jaxpr, arrays: Sequence[SSAValue], inputs: int) -> None:
        body = Block()
        t = Translator(body, self.location, dict(zip(mesh.shape, MeshAxis, strict=False)))
        refs, borrowed = list[Any](), list[SSAValue]()
        for position, name in enumerate(argument_names(jaxpr)):
            aval = jaxpr.invars[position].aval
            if position >= len(arrays):
                refs.append(declare(t, body, aval, name))
                continue
            name_value(arrays[position], arrays[position].name_hint or name)
            array = self._view(arrays[position], _array_type(aval, is_signless=True))
            if not hasattr(aval, "inner_aval"):  # A scalar that the kernel closes over.
                refs += self.insert(memref.LoadOp.get(array, []))
            elif aval.memory_space is None or space_of_aval(aval) is Space.HBM:
                # An array that is given twice is two Refs, of which only one may be written.
                array = self._new_view(array, array.type) if array in borrowed else array
                refs.append(array)
                borrowed += [] if arrays[position] in arrays[inputs:] else [array]
            elif position < inputs and array not in arrays[inputs:]:
                refs.append(declare(t, body, aval, name))
                t.insert(SyncCopyOp.build(operands=[array, None, refs[-1], None]))
            else:
                raise unsupported(f"with an output in {space_of_aval(aval)}")
        counts = zip(("num_cores", "num_subcores"), mesh.shape.values(), strict=False)
        properties: dict[str, Attribute] = {key: IntegerAttr(size, 64) for key, size in counts}
        properties["subcore_kind"] = StringAttr(_MESHES[class_name(mesh)])
        self.insert(kernel := KernelOp.build(properties=properties, regions=[Region(body)]))
        t.jaxpr(jaxpr, refs)
        for ref in borrowed:
            self._keep_input(ref, kernel)

    def _keep_input(self, ref: SSAValue, kernel: KernelOp) -> None:
        """A JAX array never changes, so a kernel that writes to an input gets a copy of it."""
        if _is_written(ref, kernel):
            alloc = memref.AllocOp([], [], ref.type)
            alloc.memref.name_hint = ref.name_hint
            ref.replace_uses_with_if(alloc.memref, lambda use: kernel.is_ancestor(use.operation))
            for op in (alloc, memref.CopyOp(ref, alloc.memref)):
                op.location = kernel.location
                self.block.insert_op_before(op, kernel)

    def jaxpr(self, closed: Jaxpr, arrays: Sequence[SSAValue]) -> list[SSAValue]:
        jaxpr, constants = opened(closed)
        values: dict[Any, SSAValue] = dict(zip(jaxpr.invars, arrays, strict=True))
        known, outer = dict(zip(jaxpr.constvars, constants, strict=True)), self.location

        def read(atom: Any) -> SSAValue:
            if not is_literal(atom) and atom in values:
                return values[atom]
            constant = atom.val if is_literal(atom) else known[atom]
            return self._xla(lambda: [constant], [], [], [atom.aval])[0]

        for is_ours, group in groupby(jaxpr.eqns, _is_translated):
            for eqns in ([eqn] for eqn in group) if is_ours else [list(group)]:
                self.location = location_in(eqns[0].source_info.traceback) or outer
                with located(self.location, f"the primitive '{eqns[0].primitive.name}' "):
                    if is_ours:
                        results = self._equation(eqns[0], list(map(read, eqns[0].invars)))
                        values.update(zip(eqns[0].outvars, results, strict=True))
                    else:
                        values.update(self._segment(jaxpr, eqns, values, known))
        self.location = outer
        return list(map(read, jaxpr.outvars))

    def _equation(self, eqn: Equation, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        if is_for_sparsecore(eqn.params):
            return self.kernel(eqn.params, operands)
        if eqn.primitive.name in CALLS:
            return self.jaxpr(callee_of(eqn), operands)
        if _hides_kernel(eqn):
            raise unsupported("around a kernel in one module; use python -m tilewright")
        return [self._view(operands[0], _array_type(eqn.outvars[0].aval))]

    def _segment(
        self, jaxpr: Jaxpr, eqns: list[Equation], values: dict[Any, SSAValue], known: dict[Any, Any]
    ) -> Iterator[tuple[Any, SSAValue]]:
        """Gives some equations to XLA, and yields the variables that the others need of them."""
        core, inside = import_module("jax._src.core"), set(map(id, eqns))
        others = [eqn for eqn in jaxpr.eqns if id(eqn) not in inside]
        needed = {*_variables(jaxpr.outvars), *(v for e in others for v in _variables(e.invars))}
        used = dict.fromkeys(variable for eqn in eqns for variable in _variables(eqn.invars))
        inputs, fixed = [v for v in used if v in values], [v for v in used if v in known]
        if outputs := [variable for eqn in eqns for variable in eqn.outvars if variable in needed]:
            unnamed = jaxpr.debug_info.with_unknown_names()
            part = core.Jaxpr([], [*fixed, *inputs], outputs, eqns, debug_info=unnamed)
            results = self._xla(
                lambda *arrays: core.eval_jaxpr(part, [], *map(known.get, fixed), *arrays),
                [values[variable] for variable in inputs],
                [variable.aval for variable in inputs],
                [variable.aval for variable in outputs],
            )
            yield from zip(outputs, results, strict=True)

    def _xla(
        self,
        function: Callable[..., Sequence[Any]],
        inputs: Sequence[SSAValue],
        given: Sequence[Any],
        returned: Sequence[Any],
    ) -> list[SSAValue]:
        jax, outputs = import_module("jax"), [self._allocate(aval) for aval in returned]
        types = (jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in given)
        traced = jax.jit(function, keep_unused=True).trace(*types)
        lines = traced.lower(lowering_platforms=("cpu",)).as_text().split("\n")
        text = " ".join(map(str.strip, lines))
        self.insert(XlaOp.build(operands=[inputs, outputs], properties={"code": StringAttr(text)}))
        return outputs


def _variables(atoms: Sequence[Any]) -> Iterator[Any]:
    return (atom for atom in atoms if not is_literal(atom))


def _is_translated(eqn: Equation) -> bool:
    is_view = eqn.primitive.name in ("reshape", "squeeze") and (
        eqn.primitive.name == "squeeze" or eqn.params["dimensions"] is None
    )
    return is_view or is_for_sparsecore(eqn.params) or _hides_kernel(eqn)
