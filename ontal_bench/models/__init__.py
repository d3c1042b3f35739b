"""The built-in methods, one package each, written as a plugin would be."""
