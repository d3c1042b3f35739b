"""`ontal-bench compare`: runs and leaderboard methods as the rows of one table, with tests of their differences."""
