"""Correct a model's levels on rows that it did not train on."""
