"""Independent rows with a mean and a variance, and no distribution."""
