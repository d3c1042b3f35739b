"""From a name to a class, a preset and a hash of its source."""
