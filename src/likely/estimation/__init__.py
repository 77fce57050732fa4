"""Maximising a model's likelihood or posterior: the search, the status and the record of a fit."""
