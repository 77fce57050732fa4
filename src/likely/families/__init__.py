"""The mathematics of each family, links, and the combinators."""

from .base import Family
from .real_line import Normal

__all__ = ["Family", "Normal"]
