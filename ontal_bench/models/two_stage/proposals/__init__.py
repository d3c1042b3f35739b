"""The proposal stage of the three refiners, after BSN (Lin et al., ECCV 2018). It knows no classes.

Read `config.py`, then `network.py` for how proposals are found, and `training.py`.
"""
