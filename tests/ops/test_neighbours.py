import pytest
import torch

from pcrobust.ops.neighbours import ball_members, farthest_points, k_nearest


def on_a_line(*positions):
    return torch.tensor([[[x, 0.0, 0.0] for x in positions]])


@pytest.mark.parametrize(("size", "real"), [(30, 30), (30, 4), (401, 333), (2100, 2100)])
def test_k_nearest_equals_brute_force(size, real):
    points = torch.randn(2, size, 5, dtype=torch.float64)
    rows = k_nearest(points, (torch.arange(size) < real).expand(2, -1), 20)[:, :real]
    expected = torch.cdist(points[:, :real], points[:, :real]).topk(min(20, real), largest=False).indices
    assert list(map(set, rows.flatten(0, 1).tolist())) == list(map(set, expected.flatten(0, 1).tolist()))


def test_a_ball_holds_the_first_real_points_in_it_not_the_nearest():
    points, mask = on_a_line(9, 0.9, 0.8, 0.1, 0, 9.1), torch.tensor([[True] * 5 + [False]])
    assert ball_members(points, mask, on_a_line(0, 9), 1, 3).tolist() == [[[1, 2, 3], [0, 0, 0]]]


def test_farthest_points_start_at_the_first_and_repeat_it_at_the_end():
    assert farthest_points(on_a_line(0, 1, 10, 4), 6).tolist() == [[0, 2, 3, 1, 0, 0]]
