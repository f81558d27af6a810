import numpy as np
import pytest
import torch

from pcrobust import CloudRandom, Clouds, InputError, Samples
from pcrobust.data.samples import MAX_POINTS
from pcrobust.support.batching import Batcher
from tests.toys import rings


def test_keep_and_append_preserve_order_across_sizes():
    first, second = np.arange(12.0).reshape(4, 3), -np.arange(6.0).reshape(2, 3)
    clouds = Clouds.from_arrays([first, second])
    kept = clouds.keep(torch.tensor([[True, False, True, False], [False, True, True, True]]))
    added = kept.append(torch.full((2, 2, 3), 7.0), torch.tensor([[False, False], [False, True]]))
    assert [cloud.tolist() for cloud in added.to_arrays()] == [
        first[[0, 2]].tolist(),
        [second[1].tolist(), [7, 7, 7]],
    ]


def test_an_added_point_copies_the_extra_channels_of_its_nearest_real_point():
    clouds = Clouds.from_arrays([np.array([[5, 0, 0, 11], [9, 0, 0, 22]]), np.ones((3, 4))])
    added = clouds.append(torch.tensor([[[0.0, 0, 0], [8, 0, 0]]] * 2))
    assert added.to_arrays()[0][:, 3].tolist() == [11, 22, 11, 22]


def test_draws_depend_on_seed_and_id_but_not_on_batch_or_padding():
    alone, together = CloudRandom(1, ["b"]), CloudRandom(1, ["a", "b"])
    for draw in "uniform", "normal", "uniform":
        one, both = getattr(alone, draw)(5, 3), getattr(together, draw)(9, 3)
        assert torch.equal(one[0], both[1, :5])
        assert not torch.equal(both[0], both[1])
    assert not torch.equal(CloudRandom(1, ["b"]).uniform(5), CloudRandom(2, ["b"]).uniform(5))


def test_batches_group_similar_sizes_within_the_budget():
    clouds = [np.zeros((size, 3)) for size in (10, 500, 12, 11, 40)]
    assert [batch for batch, _ in Batcher(100).map(len, clouds)] == [[0, 3, 2], [4], [1]]


def test_a_limit_is_a_seeded_sample_that_a_larger_limit_extends():
    samples = Samples.of(rings(100), np.repeat(np.arange(10), 10))
    few, more = samples.sample(0, 10), samples.sample(0, 30)
    assert more.ids[:10] == few.ids != samples.sample(1, 10).ids
    assert len(set(few.labels)) > 3


def test_labels_are_matched_to_the_model_by_name():
    samples = Samples.of(rings(2), [0, 1], class_names=["cup", "bed", "unused"])
    assert samples.labelled_for(3, ["bed", "car", "cup"]).labels.tolist() == [2, 0]
    with pytest.raises(InputError, match="not trained on the classes cup"):
        samples.labelled_for(2, ["bed", "car"])


@pytest.mark.parametrize(
    ("points", "labels", "message"),
    [
        ([], [], "no clouds"),
        (rings(2), [0], "2 clouds but 1 labels"),
        (rings(2), [0, -1], "cloud 1 has label -1"),
        (rings(2), [0, 0.5], "cloud 1 has label 0.5"),
        (rings(2), ["cup", "bed"], "must be an array of numbers"),
        (rings(2).transpose(0, 2, 1), [0, 0], "transpose"),
        (rings(1)[0], [0] * 32, r"shape \(3,\)"),
        ([np.ones((5, 3))], [0], "no extent"),
        ([np.array([[0, 0, 0], [1, np.inf, 1]])], [0], "NaN or infinite value at point 1"),
        ([np.zeros((MAX_POINTS + 1, 3))], [0], "the limit is 65,536"),
    ],
)
def test_bad_samples_are_refused(points, labels, message):
    with pytest.raises(InputError, match=message):
        Samples.of(points, labels)
