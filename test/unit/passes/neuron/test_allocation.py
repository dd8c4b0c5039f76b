"""Allocated programs keep their values under pressure, and wrong addresses are caught."""

import random

import numpy as np
import pytest
from levels import assert_fails, compile_text, every_level

import tilewright

WIDTHS = (4000, 9000, 17000)


class Program:
    """Random tiles, loops and branches that add to a few columns. Most fit only by sharing."""

    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0
        self.block([], [], depth=0)

    def view(self, tile, is_whole):
        name, width = tile
        if is_whole:
            return name
        self.count += 1
        self.lines.append(
            f"%v{self.count} = nki.ap {name} [[{width}, 1], [1, 8]] offset({width - 8})"
            f' : memref<1x{width}xf32, "sbuf"> to memref<1x8xf32, "sbuf">'
        )
        return f"%v{self.count}"

    def block(self, tiles, loops, depth):
        tiles = list(tiles)
        for _ in range(self.random.randint(3, 6)):
            self.count += 1
            choice, number = self.random.random(), self.count
            if choice < 0.5 or not tiles:
                if choice < 0.35 or not tiles:
                    tiles.append((f"%t{number}", width := self.random.choice(WIDTHS)))
                    self.lines.append(
                        f'%t{number} = memref.alloc() : memref<1x{width}xf32, "sbuf">'
                    )
                    tile = tiles[-1]
                else:
                    tile = self.random.choice(tiles)
                view = self.view(tile, self.random.random() < 0.6)
                self.lines.append(f"nki.memset dst({view}) {{value = {number}.0}}")
            elif choice < 0.8 or depth == 2:
                view = self.view(self.random.choice(tiles), False)
                self.lines.append(
                    f'nki.tensor_tensor dst(%s) data1(%s) data2({view}) {{op = "add"}}'
                )
            elif loops and choice < 0.87:
                self.lines.append(f"affine.if affine_set<(i) : (i - 1 == 0)>({loops[-1]}) {{")
                self.block(tiles, loops, depth + 1)
                self.lines.append("}")
            else:
                self.lines.append(f"affine.for %i{number} = 0 to 3 {{")
                self.block(tiles, [*loops, f"%i{number}"], depth + 1)
                self.lines.append("}")

    def text(self):
        return "\n".join(['func.func @f(%s: memref<1x8xf32, "sbuf">) {', *self.lines, "return }"])


@pytest.mark.slow
def test_tiles_that_share_addresses_are_never_live_together():
    fitted = 0
    for seed in range(15):
        text, sums = Program(seed).text(), np.zeros((2, 1, 8), np.float32)
        try:
            allocated = compile_text(text, "lower-to-bir{spill=false},bir-allocate")
        except tilewright.TilewrightError as error:
            assert "do not fit" in str(error)  # noqa: PT017
            continue
        compile_text(text).run(sums[0])
        allocated.run(sums[1])
        np.testing.assert_array_equal(*sums, text)
        fitted += 1
    assert fitted >= 9


def one_tile(size):
    return f"""func.func @f() {{
      %t = memref.alloc() : memref<128x{size}xi8, "sbuf">
      return
    }}"""


@pytest.mark.parametrize(("arch", "room"), [("trn1", 180224), ("trn2", 212984), ("trn3", 245752)])
def test_each_generation_holds_its_capacity_and_no_more(arch, room):
    compile_text(one_tile(room), "bir-allocate", arch)
    message = f"need {room + 1} bytes per partition, but {room} are available on {arch}"
    assert_fails(one_tile(room + 1), "bir-allocate{spill=false}", [], "%t =", message, arch)


TILE = 'memref<4x8xf32, "sbuf">'


def two_tiles(address, last):
    return f"""func.func @f(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {{
      %a = memref.alloc() {{tilewright.address = 64}} : {TILE}
      %b = memref.alloc() {{tilewright.address = {address}}} : {TILE}
      nki.dma_copy dst(%a) src(%x)
      nki.memset dst(%b) {{value = 7.0}}
      nki.dma_copy dst(%y) src({last})
      return
    }}"""


@pytest.mark.parametrize("pipeline", ["", "convert-nki-to-penguin,convert-penguin-to-bir"])
def test_a_run_reports_a_tile_that_another_has_overwritten(pipeline):
    arrays = np.ones((2, 4, 8), np.float32)
    message = (
        "needs %a, at SBUF address 64 with 32 bytes per partition, but %b, at SBUF address 92 "
        "with 32 bytes per partition, overlaps it"
    )
    assert_fails(two_tiles(92, "%a"), pipeline, arrays, "dst(%y)", message)


@every_level
@pytest.mark.parametrize(("address", "last", "value"), [(96, "%a", 1), (64, "%b", 7)])
def test_neighbours_and_later_tenants_do_not_overlap(pipeline, address, last, value):
    x, y = np.ones((4, 8), np.float32), np.zeros((4, 8), np.float32)
    compile_text(two_tiles(address, last), pipeline).run(x, y)
    assert (y == value).all()


def test_a_sum_is_not_silently_restarted_in_a_bank_that_was_taken():
    text = """func.func @f(%w: memref<8x8xf32, "sbuf">) {
      %a = memref.alloc() {tilewright.address = 0} : memref<8x8xf32, "psum">
      %b = memref.alloc() {tilewright.address = 0} : memref<8x8xf32, "psum">
      nki.nc_matmul dst(%a) stationary(%w) moving(%w)
      nki.nc_matmul dst(%b) stationary(%w) moving(%w)
      nki.nc_matmul dst(%a) stationary(%w) moving(%w) // again
      return
    }"""
    assert_fails(text, "", [np.ones((8, 8), np.float32)], "// again", "but %b, at PSUM address 0")


def test_a_carried_tile_needs_its_second_buffer():
    text = f"""func.func @f(%x: memref<4x8xf32>, %first: {TILE}) {{
      %last = affine.for %i = 0 to 3 iter_args(%old = %first) -> {TILE} {{
        %new = memref.alloc() ADDRESS : {TILE}
        nki.memset dst(%new) {{value = 1.0}}
        nki.tensor_tensor dst(%new) data1(%new) data2(%old) {{op = "add"}}
        affine.yield %new : {TILE}
      }}
      nki.dma_copy dst(%x) src(%last)
      return
    }}"""
    x, first = np.zeros((4, 8), np.float32), np.full((4, 8), 10, np.float32)
    compile_text(text.replace("ADDRESS", ""), "lower-to-bir{buffers=1}").run(x, first)
    assert (x == 13).all()
    single = text.replace("ADDRESS", "{tilewright.address = 64}")
    assert_fails(single, "lower-to-bir", [x, first], "tensor_tensor", "needs %new")


def while_loop(carried, first, before, yielded, after=""):
    """Three passes, which start with `%a` loaded and carry one more value."""
    return f"""!tile = memref<1x30000xf32, "sbuf">
    func.func @f(%x: memref<1x30000xf32>, %y: memref<1x30000xf32>) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %end = arith.constant 3 : index
      %a = memref.alloc() : !tile
      nki.dma_copy dst(%a) src(%x)
      %last:2 = scf.while (%i = %zero, %t = {first}) : (index, {carried}) -> (index, {carried}) {{
        {before}
        %more = arith.cmpi slt, %i, %end : index
        scf.condition(%more) %i, %t : index, {carried}
      }} do {{
      ^bb0(%j: index, %old: {carried}):
        %next = arith.addi %j, %one : index
        %new = memref.alloc() : !tile
        nki.memset dst(%new) {{value = 1.0}}
        {after}
        scf.yield %next, {yielded} : index, {carried}
      }}
      return
    }}"""


def test_what_a_while_loops_test_reads_is_live_in_its_body():
    text = while_loop("index", "%zero", "nki.dma_copy dst(%y) src(%a)", "%old")
    with pytest.raises(tilewright.TilewrightError, match="need 240000 bytes per partition"):
        compile_text(text, "lower-to-bir{spill=false}")


def test_a_tile_that_a_while_loop_carries_gets_its_second_buffer():
    after = 'nki.tensor_tensor dst(%new) data1(%new) data2(%old) {op = "add"}'
    text = while_loop("!tile", "%a", "nki.dma_copy dst(%y) src(%t)", "%new", after)
    x, y = np.full((2, 1, 8), 10, np.float32)
    compile_text(text.replace("30000", "8"), "lower-to-bir{buffers=1}").run(x, y)
    assert (y == 13).all()


@pytest.mark.parametrize("is_call_first", [False, True])
@pytest.mark.parametrize("callee", ["@visit", "@relay"])
def test_a_tile_passed_to_a_recursive_function_is_live_throughout_it(is_call_first, callee):
    types = "(!hbm, !hbm, !tile, !tile, i1) -> ()"
    parameters = "(%x: !hbm, %y: !hbm, %a: !tile, %b: !tile, %again: i1)"
    call = f"""scf.if %again {{
      %false = arith.constant false
      func.call {callee}(%x, %y, %a, %b, %false) : {types}
    }}"""
    work = "nki.dma_copy dst(%x) src(%a)\n nki.dma_copy dst(%b) src(%y)"
    text = f"""!hbm = memref<1x30000xf32>
    !tile = memref<1x30000xf32, "sbuf">
    func.func private @visit{parameters} {{
      {call if is_call_first else work}
      {work if is_call_first else call}
      return
    }}
    func.func private @relay{parameters} {{
      func.call @visit(%x, %y, %a, %b, %again) : {types}
      return
    }}
    func.func @f(%x: !hbm, %y: !hbm) {{
      %true = arith.constant true
      %a = memref.alloc() : !tile
      %b = memref.alloc() : !tile
      nki.memset dst(%a) {{value = 3.0}}
      func.call @relay(%x, %y, %a, %b, %true) : {types}
      return
    }}"""
    with pytest.raises(tilewright.TilewrightError, match="need 240000 bytes per partition"):
        compile_text(text, "lower-to-bir")
    x, y = np.ones((2, 1, 8), np.float32)
    compile_text(text.replace("30000", "8"), "lower-to-bir").run(x, y)
    assert (x == 3).all()


def test_a_called_function_keeps_clear_of_its_callers_tiles():
    text = """func.func private @scratch(%x: memref<1x20000xf32>) {
      %t = memref.alloc() : memref<1x20000xf32, "sbuf">
      nki.memset dst(%t) {value = 2.0}
      nki.dma_copy dst(%x) src(%t)
      return
    }
    func.func @f(%x: memref<1x20000xf32>, %y: memref<1x20000xf32>) {
      %kept = memref.alloc() : memref<1x20000xf32, "sbuf">
      nki.dma_copy dst(%kept) src(%x)
      func.call @scratch(%x) : (memref<1x20000xf32>) -> ()
      nki.dma_copy dst(%y) src(%kept)
      return
    }"""
    x, y = np.ones((1, 20000), np.float32), np.zeros((1, 20000), np.float32)
    compile_text(text, "lower-to-bir").run(x, y)
    assert (x == 2).all()
    assert (y == 1).all()
    with pytest.raises(tilewright.TilewrightError, match="need 240000 bytes per partition"):
        compile_text(text.replace("20000", "30000"), "lower-to-bir{spill=false}")
