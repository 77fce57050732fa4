"""Every tolerance of the optimiser, with its reason.

Lengths are in units (see `Space`), gains in log-likelihood, and curvatures for one observation.
"""

import numpy as np

EPSILON = float(np.finfo(float).eps)

# Newton's method
MAX_PASSES = 400
# A Newton step this short leaves estimates right to its square and errors right to its size.
PRECISION = 1e-8
# The last step may gain this many times the precision at most. A step that is short for the whole table can
# be long for a rare level, and only the gain shows that.
LAST_GAIN = 10.0
# A step is not worth taking for less, so a maximum at infinity is approached to within about this.
NEGLIGIBLE_GAIN = 1e-11
# A gain above this is progress, whatever the length of the step.
NOTABLE_GAIN = 1e-4
# Quadrature, differences and users' solvers leave this much noise in a value.
VALUE_NOISE = 1e-6
# Passes in a row with a negligible gain that end a search. Fewer would stop on a passing plateau.
IDLE_PASSES = 3
# The first trust region: a factor of 20 in a scale or in the odds.
FIRST_RADIUS = 3.0
# A line search has failed when it has cut a step to this share.
SMALLEST_SHARE = 1e-12
# A slope that no rounding explains, although the curvature beside it allows only a negligible step.
VISIBLE_SLOPE = 1e-9
# When one rounding error in the point costs each observation this much, the peak is a spike.
UNRESOLVED_ROUNDING = 1e-2

# Linear algebra, on the information scaled to a unit diagonal
# An eigenvalue below which rounding hides the curvature.
SINGULAR = 1e-13
# A squared Cholesky pivot above which no second look at the rank is needed.
WELL_CONDITIONED = 1e-6
# The same as SINGULAR, for curvatures that come from differences.
SINGULAR_IF_DIFFERENCED = 3e-7
# An eigenvalue below this marks a saddle that no noise explains.
SADDLE = -1e-4

# The diagnosis
# A direction that curves less than this is probed. On the way to infinity the curvature falls with the
# remaining gain, to far below this, however many rows there are.
WEAK_CURVATURE = 1e-6
# So is one in which a Newton step this long remains.
UNFINISHED_STEP = 1e-6
# A maximum has no slope. One that is steeper than this at the end of a search is a rise without limit.
STEADY_SLOPE = 1e-3
# Changes in a value, besides its rounding, that a probe takes as a fall and as a rise.
FALL, RISE = 1e-4, 1e-6
# The relative rounding error of a sum over rows, with room to spare.
SUM_ROUNDING = 1e-12

# Inequalities
# Steps that may leave the domain before the interior-point method takes over.
BLOCKED_STEPS = 8
# So it does after this many passes. An edge that is only steep blocks no step, but they creep along it.
PASSES_BEFORE_A_BARRIER = 50
# The barrier's weights in turn. The last leaves a row about that far from its edge: any nearer, and rounding
# would put it outside.
BARRIER_WEIGHTS = 10.0 ** -np.arange(2, 10)
# How far inside its range a row is put before a barrier is raised. The region may be thinner than the first.
MARGINS = (1e-2, 1e-5, 1e-8)
# A slack of a few coordinates that is 0 is computed as up to this. Its barrier is as if it were the second.
SLACK_ROUNDING, LEAST_SLACK = 1e-14, 1e-12
# The weight of the penalty on a margin: so heavy that a prior or constraint leaves nothing outside.
MARGIN_PENALTY = 1e6
# The barrier's share of the curvature from which a row counts as on its edge. Where nothing presses a row
# against its edge the share tends to 1/2, and elsewhere to 0 or 1.
EDGE_SHARE = 0.1
# A barrier that bends the whole objective by less than this holds no row.
EDGE_CURVATURE = 1e-3
