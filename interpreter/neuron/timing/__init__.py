"""Models how long a Trainium program takes.

`record` notes what runs, `regions` finds which of it touches the same memory, `tasks` adds the
costs, and `schedule` plays it on the engines. `summary` and `advice` say what came of it.
"""
