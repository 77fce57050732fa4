"""The file of a saved fit, which docs/saving.md describes.

Users keep these files. Whatever changes in the classes, every key of format 1 must keep its meaning: the
files in tests/saving/format_1 hold the library to that.
"""

from likely.saving.document import from_text, to_text

__all__ = ["from_text", "to_text"]
