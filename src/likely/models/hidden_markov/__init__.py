"""Rows from states, unseen, that follow a Markov chain."""
