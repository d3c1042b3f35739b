"""A stream that gives the outputs of `MatrStream` for fewer operations. Nothing here is in the paper.

`network.py` has the savings, `memory.py` the store that they need, and `guard.py` decides when they may be used.
"""
