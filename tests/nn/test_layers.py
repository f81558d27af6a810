import copy

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from pcrobust.nn.layers import Pointwise, PooledLinear
from pcrobust.nn.local_layers import EdgeConv, Grouped
from pcrobust.ops.kernels import share_gradient_among_copies
from pcrobust.ops.pooling import linear_max

sizes = st.integers(1, 9)


@given(sizes, sizes, sizes, sizes, st.sampled_from([torch.float32, torch.float64]), st.booleans())
@example(2, 5000, 4, 1024, torch.float64, True)  # more points than are scored at once
def test_linear_max_equals_the_dense_form(clouds, points, inputs, outputs, dtype, bent):
    torch.manual_seed(0)
    x = torch.randn(clouds, points, inputs, dtype=dtype, requires_grad=True)
    weight = torch.randn(outputs, inputs, dtype=dtype, requires_grad=True)
    upstream = torch.randn(clouds, outputs, dtype=dtype)
    fast = linear_max(x, weight, torch.sinh if bent else None)
    dense = ((x.sinh() if bent else x) @ weight.T).amax(1)
    torch.testing.assert_close(fast, dense)
    torch.testing.assert_close(*(torch.autograd.grad(y, [x, weight], upstream) for y in (fast, dense)))


NEIGHBOURS = torch.randint(20, (3, 20, 4), generator=torch.Generator().manual_seed(0))


def gathered(x):
    return x[torch.arange(3)[:, None, None], NEIGHBOURS]


def edges(x):
    own = x[:, :, None].expand(-1, -1, 4, -1)
    return torch.cat([gathered(x) - own, own], -1)


def groups(x):
    return gathered(x) - torch.nn.functional.pad(x[:, :, None, :3], (0, 2))


# The layer, its further arguments, what its plain form is applied to, and what follows that.
LAYERS = {
    "pooled": (lambda: PooledLinear(5, 16), lambda x: (), lambda x: x, lambda y: y.amax(1)),
    "pointwise": (lambda: Pointwise(5, 16), lambda x: (), lambda x: x, torch.relu),
    "edge": (
        lambda: EdgeConv(5, 16, 0.2),
        lambda x: (NEIGHBOURS,),
        edges,
        lambda y: y.maximum(y / 5).amax(2),
    ),
    "grouped": (
        lambda: Grouped(5, 16),
        lambda x: (x[..., :3], NEIGHBOURS),
        groups,
        lambda y: y.relu().flatten(0, 1),
    ),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("kind", LAYERS)
def test_layers_equal_linear_then_batch_norm(kind, training):
    make, arguments, prepare, finish = LAYERS[kind]
    layer = make().double().train(training)
    for tensor in layer.norm.weight, layer.norm.bias, layer.norm.running_mean:
        tensor.data.normal_()
    plain = copy.deepcopy(layer)
    x = (torch.randn(3, 20, 5, dtype=torch.float64) + 2).requires_grad_()
    linear = plain.linear(prepare(x))
    fast, dense = layer(x, *arguments(x)), finish(plain.norm(linear.flatten(0, -2)).view_as(linear))
    upstream = torch.randn_like(fast)
    torch.testing.assert_close(
        [fast, *torch.autograd.grad(fast, [x, *layer.parameters()], upstream)],
        [dense, *torch.autograd.grad(dense, [x, *plain.parameters()], upstream)],
        atol=1e-10,
        rtol=0,
    )
    torch.testing.assert_close(layer.norm.running_mean, plain.norm.running_mean)
    torch.testing.assert_close(layer.norm.running_var, plain.norm.running_var)


@given(st.lists(st.tuples(*[st.integers(-1, 1)] * 3), min_size=1, max_size=12))
def test_equal_points_get_the_mean_of_their_gradients(rows):
    points = torch.tensor([rows], dtype=torch.float32, requires_grad=True)
    upstream = torch.randn(points.shape, generator=torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(share_gradient_among_copies(points), points, upstream)
    equal = (points[0, :, None] == points[0]).all(-1).float()
    torch.testing.assert_close(gradient[0], equal @ upstream[0] / equal.sum(1, keepdim=True))
