"""The public functions and result classes: thin fronts for the layers below."""
