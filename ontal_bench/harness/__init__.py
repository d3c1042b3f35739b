"""The stream harness. It feeds methods, owns the clock, and keeps the emission log."""
