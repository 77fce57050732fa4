"""A variance that follows the series' own past."""
