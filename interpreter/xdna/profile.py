"""The cycles, the FLOP and each slot's use, over the programs of one run."""

from collections import Counter
from collections.abc import Iterator

from xdsl.ir import Operation

from tilewright.hardware.xdna.core import (
    ARCHITECTURE,
    CLOCK_GHZ,
    PEAK_FLOP_PER_CYCLE,
    PROGRAM_BYTES,
)
from tilewright.hardware.xdna.opcodes import Slot
from tilewright.interpreter.profile import Event, Profile, Profiler, Table
from tilewright.interpreter.xdna.registers import Issued
from tilewright.interpreter.xdna.simulator import Simulation
from tilewright.support.units import format_time


class XdnaProfiler(Profiler):
    """Takes programs to run back to back. The moves into L1 and out take no time."""

    def __init__(self) -> None:
        self._issued: list[Issued] = []
        self._cycles = self._flop = self._bytes = 0
        self._code: dict[Operation, int] = {}

    def add(self, program: Operation, run: Simulation, flop: int, moved_bytes: int) -> None:
        self._issued += (item._replace(cycle=item.cycle + self._cycles) for item in run.issued)
        self._cycles += run.cycles
        self._flop += flop
        self._bytes += moved_bytes
        self._code[program] = sum(bundle.size for bundle in run.bundles)

    def profile(self) -> Profile:
        cycles, work = self._cycles, {slot: Counter[str]() for slot in Slot}
        for item in self._issued:
            for slot in item.instruction.opcode.slots:
                work[slot][item.instruction.opcode.mnemonic] += 1
        used = {slot.value: counts.total() for slot, counts in work.items()}
        busiest, rate = max(used, key=used.__getitem__), self._flop / cycles
        share, time_ns = rate / PEAK_FLOP_PER_CYCLE, cycles / CLOCK_GHZ
        code = sum(self._code.values())
        summary = [
            ("Modelled time", f"{format_time(time_ns)} on {ARCHITECTURE}, at {CLOCK_GHZ} GHz"),
            ("Bottleneck", f"slot {busiest}"),
            ("Cycles", f"{cycles:,}"),
            ("FLOP per cycle", f"{rate:,.1f} ({rate * CLOCK_GHZ:,.0f} GFLOPS)"),
            ("Share of peak", f"{share:.1%}"),
            ("Program memory", f"{code:,} of {PROGRAM_BYTES:,} bytes"),
        ]
        slots = [
            (
                slot.value,
                f"{used[slot]:,}",
                f"{used[slot] / cycles:.0%}",
                ", ".join(f"{count:,} {mnemonic}" for mnemonic, count in counts.most_common()),
            )
            for slot, counts in work.items()
        ]
        return Profile(
            time_ns,
            self._bytes,
            f"slot {busiest}",
            {
                "arch": ARCHITECTURE,
                "cycles": cycles,
                "flop": self._flop,
                "flop_per_cycle": rate,
                "share_of_peak": share,
                "program_bytes": code,
                "slots": {s: {"cycles": n, "share": n / cycles} for s, n in used.items()},
            },
            [Table((), summary), Table(("Slot", "Cycles", "Use", "Operations"), slots)],
            events=self._events,
        )

    def _events(self) -> Iterator[Event]:
        for instruction, cycle, location in self._issued:
            for slot in instruction.opcode.slots:
                start, end = cycle / CLOCK_GHZ, (cycle + 1) / CLOCK_GHZ
                yield Event(f"slot {slot}", str(instruction), start, end, location)
