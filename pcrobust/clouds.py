"""The batch type that models, attacks and defenses exchange."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pcrobust.errors import InputError
from pcrobust.ops.kernels import take_rows
from pcrobust.ops.neighbours import nearest_rows


@dataclass(frozen=True)
class Clouds:
    """B clouds padded to N rows. Cloud b is `xyz[b, :lengths[b]]`; later rows mean nothing."""

    xyz: Tensor  # (B, N, 3)
    lengths: Tensor  # (B,)
    ids: tuple[str, ...]
    extra: Tensor | None = None  # (B, N, C), such as normals: carried along, never attacked
    unpadded: bool = field(default=False, kw_only=True)  # true only where known without reading `lengths`

    @classmethod
    def from_tensor(cls, points: Tensor, ids: Sequence[str] | None = None) -> Self:
        """A batch of equal sizes from (B, N, 3 + C)."""
        if points.ndim != 3 or points.shape[-1] < 3:
            raise InputError(f"clouds must have shape (batch, points, 3), not {tuple(points.shape)}")
        count, size, channels = points.shape
        lengths = torch.full((count,), size, device=points.device)
        names = tuple(map(str, range(count)) if ids is None else ids)
        return cls(points[..., :3], lengths, names, points[..., 3:] if channels > 3 else None, unpadded=True)

    @classmethod
    def from_arrays(
        cls,
        arrays: Sequence[np.ndarray],
        ids: Sequence[str] | None = None,
        device: torch.device | str = "cpu",
    ) -> Self:
        """A float32 batch from one (n, 3 + C) array per cloud."""
        rows = [torch.from_numpy(np.array(array, dtype=np.float32)) for array in arrays]
        batch = cls.from_tensor(pad_sequence(rows, batch_first=True).to(device), ids)
        lengths = [len(row) for row in rows]
        return replace(batch, lengths=torch.tensor(lengths, device=device), unpadded=len(set(lengths)) == 1)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def mask(self) -> Tensor:
        """(B, N): true for real points, false for padding."""
        return torch.arange(self.xyz.shape[1], device=self.xyz.device) < self.lengths[:, None]

    @property
    def points(self) -> Tensor:
        """(B, N, 3 + C): coordinates, then extra channels."""
        return self.xyz if self.extra is None else torch.cat([self.xyz, self.extra], -1)

    def filled(self) -> Tensor:
        """`points` with padding replaced by each cloud's first point, which changes no maximum."""
        points = self.points
        return points if self.unpadded else torch.where(self.mask[..., None], points, points[:, :1])

    def to_arrays(self) -> list[np.ndarray]:
        points = self.points.detach().cpu().numpy()
        return [cloud[:length] for cloud, length in zip(points, self.lengths.tolist(), strict=True)]

    def with_xyz(self, xyz: Tensor) -> Self:
        """The same clouds with their points moved."""
        if xyz.shape != self.xyz.shape:
            raise ValueError(
                f"with_xyz needs shape {tuple(self.xyz.shape)}, not {tuple(xyz.shape)}; "
                "use append or keep to change the number of points"
            )
        return replace(self, xyz=xyz)

    def select(self, indices: Sequence[int]) -> Self:
        """Some of the clouds, in the given order."""
        index = list(indices)
        ids = tuple(self.ids[i] for i in index)
        extra = None if self.extra is None else self.extra[index]
        return type(self)(self.xyz[index], self.lengths[index], ids, extra, unpadded=self.unpadded)

    def keep(self, kept: Tensor) -> Self:
        """Only the points where `kept` (B, N) is true, in their order."""
        return self._packed(self.xyz, self.extra, kept & self.mask)

    def append(self, xyz: Tensor, present: Tensor | None = None, at: int | None = None) -> Self:
        """Add the points `xyz` (B, K, 3), or those of them where `present` (B, K) is true.

        They go last, or before row `at`.
        """
        unpadded = self.unpadded and present is None
        if present is None:
            present = torch.ones(xyz.shape[:2], dtype=torch.bool, device=xyz.device)

        def joined(old: Tensor, new: Tensor) -> Tensor:
            return torch.cat([old, new] if at is None else [old[:, :at], new, old[:, at:]], 1)

        extra = None
        if self.extra is not None:
            points = self.filled()
            nearest = take_rows(points, nearest_rows(xyz, points[..., :3]))
            extra = joined(self.extra, nearest[..., 3:])
        if unpadded:
            lengths = self.lengths + xyz.shape[1]
            return replace(self, xyz=joined(self.xyz, xyz), lengths=lengths, extra=extra)
        return self._packed(joined(self.xyz, xyz), extra, joined(self.mask, present))

    def _packed(self, xyz: Tensor, extra: Tensor | None, kept: Tensor) -> Self:
        rows, _ = true_rows(kept, kept.shape[1])
        extra = None if extra is None else take_rows(extra, rows)
        return type(self)(take_rows(xyz, rows), kept.sum(1), self.ids, extra)


def best_first(scores: Tensor, among: Tensor) -> Tensor:
    """(B, N): the rows by falling score. Those not `among` come last, and equals keep their order."""
    return scores.masked_fill(~among, -torch.inf).argsort(dim=1, descending=True, stable=True)


def ranks(scores: Tensor, among: Tensor) -> Tensor:
    """(B, N): each point's place in `best_first`, from 0."""
    return best_first(scores, among).argsort(1)


def true_rows(mask: Tensor, most: int | None = None) -> tuple[Tensor, Tensor]:
    """Each cloud's true positions in order, (B, K), and which of the K slots hold one.

    Spare slots hold distinct false positions, so the rows are safe to scatter to. K is at least 1.
    On a GPU it is `most`, if that bound on the counts is given: the host then need not wait for them.
    """
    width = max(1, int(mask.sum(1).max()) if most is None or mask.device.type == "cpu" else most)
    rows = torch.argsort(~mask, dim=1, stable=True)[:, :width]
    return rows, mask.gather(1, rows)
