"""A quantity that follows from a fit."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from numbers import Real
from typing import Any

from likely.api.arguments import BOOTSTRAP_OPTIONS, REPLICATES, SOME_NAMES, checked, names_in, one_of
from likely.api.presented import Presented
from likely.errors import LikelyError, warn
from likely.inference import arithmetic, means
from likely.inference.derived import Derived
from likely.inference.methods import Method
from likely.inference.multiplicity import ADJUSTMENTS
from likely.inference.references import Confidence
from likely.types import Numbers


class Quantity(Presented, Derived):
    """One or more functions of a fit's parameters, with `value`, `se`, `pvalue` and `confint`.

    Index it by one of its `keys` or by position. Quantities of one fit combine with + - * and /.

    Examples
    --------
    >>> means = fit.means("dose")
    >>> ((means["high"] + means["low"]) / 2 - means["none"]).confint()
    """

    __array_ufunc__ = None  # so that a NumPy number on the left leaves the arithmetic to this class

    @checked(options=BOOTSTRAP_OPTIONS)
    def confint(
        self, level: float = 0.95, method: str | None = None, *, side: str = "both", **options: Any
    ) -> tuple[Numbers, Numbers]:
        """(low, high). `method` and `side` are as in `Fit.confint`."""
        from likely.resampling.bootstrap import bootstrap

        chosen, confidence = self.checked_method(method, options), Confidence(level, side)
        if chosen == Method.BOOTSTRAP and self.functional.profiled:
            how: dict[str, Any] = {
                "reps": REPLICATES,
                "cluster": None,
                "rng": None,
                "executor": None,
            } | options
            return bootstrap(self.result, method=None, **how).interval_of(self, confidence, "bca")
        low, high = self.ends(confidence, Method.PROFILE if chosen == Method.BOOTSTRAP else chosen)
        return self.shaped(low), self.shaped(high)

    @property
    def pvalue(self) -> Any:
        """Against no difference, which is 1 for a ratio and else 0, by the method of the default interval."""
        method = self.default_method
        if method.profiles and self.result.is_loaded and not self.is_of_parameters:
            warn("A loaded fit holds no rows for a profile, so this p-value is Wald's.")
            method = self.quick_method
        return self.shaped(self.pvalues(method))

    @checked(scale=one_of(means.SCALES), adjust=one_of(ADJUSTMENTS).or_none, by=SOME_NAMES.or_none)
    def pairs(
        self,
        scale: str = "difference",
        adjust: str | None = "simultaneous",
        *,
        against: Hashable = None,
        by: str | Sequence[str] | None = None,
    ) -> Quantity:
        """Each later value against each earlier one, under keys such as "b - a".

        Parameters
        ----------
        scale
            "difference", "ratio" or "odds_ratio".
        adjust
            "simultaneous" makes the intervals and p-values hold together, by their joint distribution: that
            is Tukey's method for balanced groups. Or "holm", or None.
        against
            The key of a control, with which alone the others are compared, as by Dunnett.
        by
            Columns among the keys. Pairs are made within their levels, and adjusted all together.
        """
        return Quantity.like(means.pairs(self, scale, adjust, against, names_in(by)))

    def __getitem__(self, key: object) -> Quantity:
        return Quantity.like(arithmetic.picked(self, key))

    def __iter__(self) -> Iterator[Quantity]:
        return (
            self[key] for key in self.keys or range(self.functional.shape[0] if self.functional.shape else 1)
        )

    def _with(self, sign: str, other: object, reflected: bool = False) -> Quantity:
        if not isinstance(other, Derived) and not (isinstance(other, Real) and math.isfinite(other)):
            raise LikelyError(
                f"A quantity combines with a number or a quantity of its fit, not with {other!r}."
            )
        pair = self, other if isinstance(other, Derived) else float(other)
        return Quantity.like(arithmetic.combined(sign, *(pair[::-1] if reflected else pair)))

    def __add__(self, other: Quantity | float) -> Quantity:
        return self._with("+", other)

    def __radd__(self, other: float) -> Quantity:
        return self._with("+", other, reflected=True)

    def __sub__(self, other: Quantity | float) -> Quantity:
        return self._with("-", other)

    def __rsub__(self, other: float) -> Quantity:
        return self._with("-", other, reflected=True)

    def __mul__(self, other: Quantity | float) -> Quantity:
        return self._with("*", other)

    def __rmul__(self, other: float) -> Quantity:
        return self._with("*", other, reflected=True)

    def __truediv__(self, other: Quantity | float) -> Quantity:
        return self._with("/", other)

    def __rtruediv__(self, other: float) -> Quantity:
        return self._with("/", other, reflected=True)

    def __neg__(self) -> Quantity:
        return self._with("*", -1.0, reflected=True)
