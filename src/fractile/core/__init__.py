"""What every other layer stands on: distributions, the base estimator, table intake and threads."""
