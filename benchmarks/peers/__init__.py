"""One small adapter for each library, fractile included.

A Python adapter is a module with `fit(X, y, **settings)` and `predict(model, X, levels)`. An R
adapter is a script that defines them as `fit` and `predict_levels`.
"""
