"""Rows in parts that share no effects, each short enough to stay in cache."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from likely.models.mixed.layout import Layout, Order, codes_of
from likely.models.mixed.modes import Anchor
from likely.models.mixed.structure import Structure
from likely.regression.rows import Rows


@dataclass
class Part:
    """Whole units, with their rows in order. `nodes` and `anchor` are what a search has learned of them."""

    rows: Rows
    layout: Layout
    nodes: tuple[int, ...] = ()
    anchor: Anchor | None = None
    lacks_nodes: bool = False

    def anchor_of(self, members: np.ndarray) -> Anchor | None:
        if self.anchor is None or self.rows.sets == 1:
            return self.anchor
        return Anchor(*([own[..., members, :] for own in arrays] for arrays in self.anchor))

    def remember(self, anchor: Anchor, chosen: np.ndarray, members: np.ndarray) -> None:
        """The `chosen` of a batch are those of these members."""
        if self.anchor is None:
            shape = self.rows.sets
            self.anchor = Anchor(
                *([np.zeros((*a.shape[:-2], shape, a.shape[-1])) for a in own] for own in anchor)
            )
        for kept, found in zip(itertools.chain(*self.anchor), itertools.chain(*anchor)):
            kept[..., members % self.rows.sets, :] = found[..., chosen, :]


def stable_order(codes: np.ndarray) -> np.ndarray:
    """As a stable `argsort`, in a fifth of the time."""
    bits = math.ceil(math.log2(len(codes) + 1))
    return np.sort(codes.astype(np.int64) << bits | np.arange(len(codes))) & (1 << bits) - 1


def parts_of(structure: Structure, rows: Rows, length: int) -> list[Part]:
    """Each has about `length` rows, if its units allow. Units keep the order of their codes."""
    codes = codes_of(structure, rows)
    order = Order.of(structure, codes)
    finest, *others = (codes[g] for g in order.groupings)
    ranked = [own.codes for own in codes]
    if order.nested:
        # From the top down, so that every tier's groups are in order.
        above = [finest, *others]
        ranks = np.arange(above[-1].groups)
        for g, own, parent in reversed(list(zip(order.groupings, above, above[1:]))):
            ranks = np.argsort(stable_order(ranks[own.parents_in(parent)]))
            ranked[g] = ranks[own.codes]
    rows = replace(rows, groupings={name: own[None] for name, own in zip(structure.groupings, ranked)})
    key, top = ranked[order.groupings[0]], ranked[order.groupings[-1]]
    if not order.nested:
        key = key * others[0].groups + others[0].codes if finest.groups * others[0].groups < 2**31 else key
    positions = None if (key[1:] >= key[:-1]).all() else stable_order(key)
    cuts = [0, rows.length]
    if order.nested and (count := round(rows.length / length)) > 1:
        ends = np.cumsum(np.bincount(top))
        cuts = [0, *np.unique(ends[np.searchsorted(ends, np.arange(1, count + 1) * rows.length // count)])]
    pieces = (
        rows.at(slice(a, b) if positions is None else positions[a:b]) for a, b in itertools.pairwise(cuts)
    )
    return [Part(piece, Layout(structure, piece, order)) for piece in pieces]
