"""A family with every parameter fixed is a distribution, with SciPy's methods."""


class Distribution:
    pass
