"""What the author of a method imports: the contract, settings, the training set and shared parts."""
