"""The merged cells of an OpenDocument sheet, which the workbook reader does not report."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

# The first and the last cell of a block, each as row and column from 0.
Range = tuple[tuple[int, int], tuple[int, int]]
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def merged_downwards(content: bytes, sheet: str) -> Iterator[Range]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        document = archive.read("content.xml")
    if b"number-rows-spanned" not in document:
        return
    for table in ElementTree.fromstring(document).iter(f"{_TABLE}table"):
        if table.get(f"{_TABLE}name") != sheet:
            continue
        top = 0
        for row in table.iter(f"{_TABLE}table-row"):
            left = 0
            for cell in row:
                if (height := _count(cell, "rows-spanned")) > 1:
                    yield (top, left), (top + height - 1, left)
                left += _count(cell, "columns-repeated")
            top += _count(row, "rows-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
