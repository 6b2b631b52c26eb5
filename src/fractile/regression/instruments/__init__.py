"""Endogenous regressors. Start with `ivquantreg`."""
