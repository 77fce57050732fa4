"""How much a formula may ask for. Past these, it is refused before any work is done."""

FORMULA_LENGTH = 100_000
EXPRESSION_LENGTH = 2_000
NESTING = 50
DESIGN_COLUMNS = 5_000
FACTORS_IN_TERM = 10
# Random effects of one term, in each group.
EFFECTS_IN_TERM = 20
# Products that `(a + b + ...)**k` forms before the repeated ones are merged.
PRODUCTS = 50_000
DEGREE = 30
SPLINE_COLUMNS = 500
# Rows x columns of a factor that has to be spread out into ordinary columns: 2 GB.
SPREAD_CELLS = 250_000_000
