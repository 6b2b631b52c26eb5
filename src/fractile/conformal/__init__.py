"""Bounds with a finite-sample guarantee, from tables of quantiles: arrays in, arrays out."""
