"""The posterior distribution of a fit: exact for conjugate pairs, and otherwise by checked draws."""
