"""Offline methods that first find intervals of any class, and then classify them.

`g_tad/` scores a dense map of intervals. `refiners/` holds P-GCN, ContextLoc and the MUSES baseline, which classify
and adjust the intervals that `proposals/` finds. `sections.py` and `common.py` serve them all.

Throughout, intervals are NumPy arrays, (count, [start, end]), and instances are (count, [start, end, label]).
"""
