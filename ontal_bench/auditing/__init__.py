"""Checks that a method obeys the streaming protocol."""
