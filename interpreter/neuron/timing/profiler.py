"""What a timed run on Trainium keeps for the timing model."""

from collections.abc import Sequence

from tilewright.analysis.live_intervals import Lifetime
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.record import Entry
from tilewright.interpreter.profile import Profile, Profiler


class TrainiumProfiler(Profiler):
    def __init__(self) -> None:
        self.record: list[Entry] = []
        """What has been executed, in order."""
        self.budget = Budget()
        """For recording it."""
        self.tiles: Sequence[Lifetime] = ()
        """Those of a trace, allocated. Those of IR are found from its ops."""
        self.options = CompilerOptions()
        """Likewise."""

    def profile(self) -> Profile:
        # This imports the whole model, which a run that is not timed does without.
        from tilewright.interpreter.neuron.timing.summary import profile_of

        return profile_of(self.record, self.tiles, self.options)
