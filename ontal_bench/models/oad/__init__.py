"""Methods that label each step (online action detection, OAD) and group the labels into instances.

A config pairs any frame model, `model.kind`, with either grouping rule, `grouping.kind`. `method.py` joins the two.
Each frame model has one file, which reads in this order: config, network, objective, and the scorer of a stream.
"""
