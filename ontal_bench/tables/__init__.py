"""The paper's tables, leaderboards and submissions."""
