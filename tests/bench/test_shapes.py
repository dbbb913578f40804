import numpy as np
import pytest

from bench.__main__ import parse_arguments
from bench.shapes import AXES, POINTS, Shape, draw_point


def draw(point, scale=1.0, seed=1):
    return draw_point(np.random.default_rng(seed), POINTS[point], scale)


@pytest.mark.parametrize("point", [point for point, shape in POINTS.items() if shape.features < 1e7])
def test_a_point_has_its_shape_and_valid_rows(point):
    shape = POINTS[point]
    x, y = draw(point, min(1, 50_000 / (shape.rows * shape.row_length)))
    assert x.shape == (len(y), shape.features)
    x.check_format()
    assert x.has_canonical_format and x.data.all()
    assert x.nnz / len(y) == pytest.approx(min(shape.row_length, shape.features), rel=0.1)
    assert 2 <= len(set(y)) <= shape.classes


def test_the_seed_decides_the_data():
    (x, y), (same_x, same_y), (other_x, _) = (draw("rows=1e3", seed=seed) for seed in (1, 1, 2))
    assert (x != same_x).nnz == 0 and (y == same_y).all()
    assert (x != other_x).nnz > 0


@pytest.mark.parametrize("label", AXES["density"])
def test_density_is_as_labelled(label):
    x, _ = draw(f"density={label}", 0.02)
    assert x.nnz / np.prod(x.shape) == pytest.approx(float(label), rel=0.03)


@pytest.mark.parametrize("classes", [2, 5])
def test_labels_can_be_learned_but_not_perfectly(classes):
    x, y = draw_point(np.random.default_rng(1), Shape(4000, 20, 5, classes), 1)
    x, labels = np.c_[x.toarray(), np.ones(len(y))], np.unique(y)
    w = np.linalg.lstsq(x[:2000], y[:2000, None] == labels, rcond=None)[0]
    assert 0.7 < np.mean(labels[(x[2000:] @ w).argmax(1)] == y[2000:]) < 0.95


def test_awkward_data_is_as_awkward_as_it_says():
    largest = draw("data=unscaled", 0.2)[0].max(0).toarray()
    assert largest.max() > 1e5 * largest.min()
    assert np.mean(draw("data=imbalanced", 0.1)[1] == 1) == pytest.approx(0.001)
    frequencies = np.bincount(draw("data=zipf-columns", 0.1)[0].indices)
    assert frequencies.max() > 1000 * np.median(frequencies[frequencies > 0])
    lengths = np.diff(draw("data=uneven-rows", 0.1)[0].indptr)
    assert np.median(lengths) == 1 and lengths.max() > 2000
    assert (np.diff(draw("data=sorted-labels", 0.1)[1]) >= 0).all()
    assert np.sum(np.unique(draw("data=tiny-classes")[1], return_counts=True)[1] == 1) > 200


def test_an_axis_stands_for_its_points():
    chosen = parse_arguments(["--workloads", "classes", "rows=1e3", "classes=2", "news"]).workloads
    assert chosen == [*(f"classes={count}" for count in (2, 3, 10, 100, 1000)), "rows=1e3", "news"]
