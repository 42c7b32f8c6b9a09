"""From marks to probabilities, decisions and what to open next. Arrays in, arrays out.

A constant here has no derivation unless it gives one. `benchmarks/replay.py` measures them as a
set, in docs/instructors/deferral.md, and is the way to judge a change to any of them.
"""
