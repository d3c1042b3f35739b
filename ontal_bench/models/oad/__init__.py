"""Methods that label each step (online action detection, OAD) and group the labels into instances.

A config pairs any frame model, `model.kind`, with either grouping rule, `grouping.kind`.
"""
