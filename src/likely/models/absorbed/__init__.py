"""Fixed effects of large factors, which are maximised out of the likelihood."""
