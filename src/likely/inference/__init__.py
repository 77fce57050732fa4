"""A fit as a plain record, and what follows from it: intervals, derived quantities, predictions."""
