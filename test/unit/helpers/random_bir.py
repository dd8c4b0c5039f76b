"""Writes random loop nests of BIR, to be timed."""

HBM, TILE = "memref<4096x512xf32>", 'memref<128x512xf32, "sbuf">'
ORDERS = ("label", "depends_on", "no_reorder")


def random_nest(rng, arch):
    """BIR with edges, branches, remainders, stores that are read back, and accesses that stray."""
    numbers = iter(range(10**6))

    def index(variables, scale=1):
        terms = [f"{v} * {rng.choice([0, 0, 1, 2]) * scale}" for v in variables]
        return " + ".join([*terms, str(rng.randint(0, 2) * scale)])

    def on_chip(variables, tiles, width):
        start = f"(({index(variables)}) mod {rng.randint(2, 4)}) * 64" if rng.random() < 0.15 else 0
        return f"{rng.choice(tiles[-3:])}[{start}] [[512, 16], [1, {width}]] : {TILE}"

    def in_hbm(name, variables, width):
        row = rng.choice([index(variables, 16)] * 6 + [f"(({index(variables)}) floordiv 3) * 16"])
        row += " + 3700" * (rng.random() < 0.03)
        return f"{name}[({row}) * 512] [[512, 16], [1, {width}]] : {HBM}"

    def instruction(variables, tiles):
        width, kind = rng.choice([32, 100, 256]), rng.randrange(6)
        a, b = (on_chip(variables, tiles, width) for _ in "ab")
        if kind < 2:
            source = in_hbm(rng.choice(["%x", "%x", "%x", "%y"]), variables, width)
            return f'bir.dma_copy {{engine = "DMA"}} src({source}) dst({a})'
        if kind == 2:
            target = in_hbm("%y", variables, width)
            load = f'bir.dma_copy {{engine = "DMA"}} src({target}) dst({b})\n' * rng.randint(0, 1)
            return f'{load}bir.dma_copy {{engine = "DMA"}} src({a}) dst({target})'
        engine = rng.choice(["DVE", "Pool"] + ["Activation"] * (arch != "trn1"))
        order = rng.choice([""] * 12 + [f", tilewright.{name} = 1 : i64" for name in ORDERS])
        return f'bir.tensor_copy {{engine = "{engine}"{order}}} src({a}) dst({b})'

    def branch(variables, n):
        v, w, at = rng.choice(variables), variables[-1], rng.randint(0, 20)
        if rng.random() < 0.3:
            return (
                f"%at{n} = arith.constant {at} : index\n%sum{n} = arith.addi {v}, {w} : index\n"
                f"%is{n} = arith.cmpi {rng.choice(['eq', 'slt'])}, %sum{n}, %at{n} : index\n"
                f"scf.if %is{n}"
            )
        test = rng.choice([f"d0 - {at} == 0", f"d0 + d1 - {at} >= 0", "d0 mod 5 == 0"])
        return f"affine.if affine_set<(d0, d1) : ({test})>({v}, {w})"

    def block(variables, tiles):
        for _ in range(rng.randint(1, 3)):
            n, kind = next(numbers), rng.random()
            if kind < 0.3:
                buffers = f"{{tilewright.buffers = {rng.choice([1, 2, 2, 3])} : i64}}"
                tiles = [*tiles, f"%t{n}"]
                yield f"%t{n} = memref.alloc() {buffers} : {TILE}"
            if not variables or (len(variables) < 3 and rng.random() < 0.35):
                end = rng.randint(1, (30, 16, 6)[len(variables)])
                if variables and rng.random() < 0.25:
                    edge = rng.choice([f"{end}, {rng.randint(20, 90)} - 2 * d0", f"{end}, d0"])
                    end = f"min affine_map<(d0) -> ({edge})>({rng.choice(variables)})"
                yield f"affine.for %i{n} = 0 to {end} {{"
                yield from (*block([*variables, f"%i{n}"], tiles), "}")
            elif kind > 0.8:
                yield from (f"{branch(variables, n)} {{", instruction(variables, tiles), "}")
            else:
                yield instruction(variables, tiles)

    body = "\n".join([f"%t = memref.alloc() : {TILE}", *block([], ["%t"])])
    return f"func.func @f(%x: {HBM}, %y: {HBM}) {{\n{body}\nreturn\n}}"
