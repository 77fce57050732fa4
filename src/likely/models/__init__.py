"""What a model is, and a folder for each kind. A kind says how rows are tied together."""
