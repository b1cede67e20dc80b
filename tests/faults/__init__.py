"""Real clients work against the real binary while it is killed, and a checker judges the history.

`clients` records a `history` for `checker`. A `trial` holds the servers that `nemesis` strikes.
"""
