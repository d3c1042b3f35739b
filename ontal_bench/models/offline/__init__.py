"""ActionFormer and TriDet: offline references, which score every point of a temporal feature pyramid.

Read `config.py`, `grid.py` and `pyramid.py`, then `actionformer.py` or `tridet.py` for what each method brings, then
`targets.py` and `objective.py` for training, and `method.py` for decoding. `pieces.py` takes a long video through
the same layers in little memory.
"""
