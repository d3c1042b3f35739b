"""ActionFormer and TriDet: offline references, which score every point of a temporal feature pyramid.

Read `grid.py` and `pyramid.py`, then `actionformer.py` or `tridet.py`, then `objective.py` and `method.py`.
"""
