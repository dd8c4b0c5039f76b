"""Models how long a Trainium program takes.

`record` notes what runs, `usage` gives its costs, `tasks` finds which of it touches the same
memory, and `schedule` plays it on the engines. `summary` and `advice` say what came of it.

Long loops are cut short twice. `folding` records an iteration that is like an earlier one without
running it. `repeats` then finds the periods, and `steady_state` tells when to skip the rest.
"""
