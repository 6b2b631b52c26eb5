"""Curves that are not linear in their parameters. Start with `nonlinear_quantreg`."""
