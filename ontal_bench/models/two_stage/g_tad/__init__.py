"""G-TAD (Xu et al., CVPR 2020): a graph over a window's steps scores every interval in it, whatever its class.

Read `config.py`, `network.py`, `alignment.py` and `objective.py`, then `classifier.py` and `method.py`.
"""
