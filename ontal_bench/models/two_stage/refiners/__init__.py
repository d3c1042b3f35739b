"""P-GCN, ContextLoc and the MUSES baseline. Each classifies proposals, rates their completeness and adjusts them.

They differ only in their networks: `p_gcn.py`, `contextloc.py` and `muses.py`. Read `config.py` and `refiner.py`
first, and afterwards `sampling.py`, `objective.py` and `method.py`.
"""
