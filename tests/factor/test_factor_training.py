import gzip
import re

import numpy as np
import pytest
from factor_support import ALONE, Model, Place, last_epoch, planted, public_file, train, write_ratings

GPU = Place(gpu=True)
NOISE = 0.3


@pytest.fixture(scope="module")
def rank_ten(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    ratings = planted(400, 640, 0.9, 10, NOISE)  # The users have two mirrors on a GPU.
    write_ratings(folder / "train", ratings[10000:])
    write_ratings(folder / "test", ratings[:10000])
    return folder, ratings[:10000]


@pytest.mark.parametrize("place", [ALONE, Place(1), Place(2), Place(3), GPU, Place(2, gpu=True)], ids=str)
def test_a_planted_matrix_is_recovered_to_the_noise_floor(rank_ten, tmp_path, place):
    data, test = rank_ten
    ended = train(tmp_path, f"-k 10 -l2 0.002 -t 15 -s 2 -p {data}/test {data}/train model", place)
    rmse = Model.read(tmp_path / "model").rmse(test)
    assert rmse < 1.05 * NOISE
    assert last_epoch(ended)[1] == pytest.approx(rmse, abs=1e-4)


@pytest.mark.parametrize("place", [ALONE, Place(3), GPU], ids=str)
def test_real_ratings_are_predicted_well_by_default(tmp_path, place):
    with gzip.open(public_file("data/ratings/insteval.ratings.gz")) as file:
        ratings = np.loadtxt(file)
    write_ratings(tmp_path / "train", np.delete(ratings, np.s_[9::10], axis=0))
    train(tmp_path, "train model", place)
    assert Model.read(tmp_path / "model").rmse(ratings[9::10]) <= 1.25


@pytest.mark.parametrize("shape", [(60, 40), (40, 60)])
def test_it_reaches_the_optimum_that_the_svd_gives(tmp_path, shape):
    """On a full matrix, the penalties shrink each singular value by the root of their product."""
    ratings = planted(*shape, 1, 3, 0.1) + np.array([0, 0, 2])
    write_ratings(tmp_path / "train", ratings)
    matrix = np.zeros(shape)
    matrix[*ratings[:, :2].astype(int).T] = ratings[:, 2]
    shrink = np.sqrt(0.2 * shape[1] * 0.05 * shape[0])
    values = np.linalg.svd(matrix, compute_uv=False)
    kept = np.maximum(values - shrink, 0)
    optimum = np.sum((values - kept) ** 2) + 2 * shrink * kept.sum()

    ended = train(tmp_path, "-k 5 -l2 0.2,0.05 -t 1000 train model")
    model = Model.read(tmp_path / "model")
    lengths = [sum(vector @ vector for vector in side.values()) for side in (model.p, model.q)]
    penalty = 0.2 * shape[1] * lengths[0] + 0.05 * shape[0] * lengths[1]
    assert matrix.size * model.rmse(ratings) ** 2 + penalty == pytest.approx(optimum, rel=0.005)
    assert last_epoch(ended)[-1] == pytest.approx(optimum, rel=0.02)


@pytest.mark.parametrize("k", [1, 3, 8, 13, 24, 32, 100, 255, 256])
@pytest.mark.parametrize("place", [ALONE, GPU], ids=str)
def test_every_length_of_vector_learns(tmp_path, k, place):
    ratings = planted(70, 50, 0.9, 1, 0.05)
    write_ratings(tmp_path / "train", ratings)
    train(tmp_path, f"-k {k} -l2 0.001 train model", place)
    model = Model.read(tmp_path / "model")
    assert {len(vector) for vector in (*model.p.values(), *model.q.values())} == {k}
    assert model.rmse(ratings) < 0.07


@pytest.mark.parametrize(("unit", "offset"), [(15, 50), (1, -10), (1e-6, 0), (1e12, 3e12), (1, 1000)])
def test_ratings_may_have_any_scale(tmp_path, unit, offset):
    ratings = planted(200, 100, 0.8, 2, 0.1) * np.array([1, 1, unit]) + np.array([0, 0, offset])
    write_ratings(tmp_path / "train", ratings[1000:])
    train(tmp_path, f"-l2 {0.002 * unit} train model")
    assert Model.read(tmp_path / "model").rmse(ratings[:1000]) < 0.13 * unit


@pytest.mark.parametrize("rate", [0.1, 0.25])
def test_few_ratings_for_each_node_suffice_at_the_usual_rates(tmp_path, rate):
    ratings = planted(1200, 900, 0.04, 3, 0.2) + np.array([0, 0, 3])
    write_ratings(tmp_path / "train", ratings[2000:])
    train(tmp_path, f"-l2 0.03 -r {rate} train model")
    assert Model.read(tmp_path / "model").rmse(ratings[:2000]) < 0.3


def test_heavy_tails_do_not_diverge(tmp_path):
    counts = planted(300, 200, 0.5, 2, 0.3)
    counts[:, 2] = np.ceil(np.exp(1.5 * counts[:, 2]))
    write_ratings(tmp_path / "train", counts)
    train(tmp_path, "train model")
    assert Model.read(tmp_path / "model").rmse(counts) < counts[:, 2].std()  # that of the mean


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("0 0 0\n", ALONE),
        ("5 7 4\n", ALONE),
        ("5 7 4\n", Place(3, gpu=True)),
        ("0 0 -2\n0 0 -2\n1 0 -2\n", ALONE),
        ("0 0 5\n0 1 1\n1 0 1\n1 1 5\n", Place(3)),
        ("0 0 1\n0 0 3\n" * 2000, ALONE),
    ],
    ids=range(6),
)
def test_tiny_graphs_fit_the_means_of_their_pairs(tmp_path, text, place):
    (tmp_path / "train").write_text(text)
    train(tmp_path, "-l2 0 -t 200 train model", place)
    ratings = np.loadtxt(tmp_path / "train", ndmin=2)
    means = [ratings[(ratings[:, :2] == pair).all(axis=1), 2].mean() for pair in ratings[:4, :2]]
    assert Model.read(tmp_path / "model").predict(ratings[:4]) == pytest.approx(means, abs=0.1)


@pytest.mark.parametrize(("users", "items"), [(2, 2), (4, 4), (6, 4), (4, 10), (10, 10)])
def test_opposite_tastes_in_a_tiny_matrix_are_learnt_by_default(tmp_path, users, items):
    """The bound is the optimum's RMSE: each of two singular values shrinks by 0.1 sqrt(users items)."""
    ratings = np.array(
        [(u, i, 1 + 4 * ((2 * u // users + i) % 2)) for u in range(users) for i in range(items)]
    )
    write_ratings(tmp_path / "train", ratings)
    train(tmp_path, "train model")
    assert Model.read(tmp_path / "model").rmse(ratings) < np.sqrt(0.02)


@pytest.mark.parametrize(
    ("value", "l2", "place"), [(1, 0.1, ALONE), (1, 0.001, Place(2)), (0.1, 0, ALONE), (-7, 0.1, ALONE)]
)
def test_equal_ratings_are_fitted_and_get_a_warning_of_their_own(tmp_path, value, l2, place):
    ratings = np.array([(user, item, value) for user in range(30) for item in range(user % 3, 30, 3)], float)
    write_ratings(tmp_path / "train", ratings)
    said = train(tmp_path, f"-q -l2 {l2} train model", place).stderr
    assert said.count("WARNING") == said.count(f"all training ratings are {value}, so") == 1
    assert Model.read(tmp_path / "model").rmse(ratings) < l2 + 1e-3  # The optimum falls short by l2.
    ratings[-1, 2] += 0.001
    write_ratings(tmp_path / "train", ratings)
    assert "all training ratings" not in train(tmp_path, "train model", place).stderr


@pytest.mark.parametrize("place", [ALONE, Place(2), GPU], ids=str)
def test_runs_repeat_byte_for_byte(rank_ten, tmp_path, place):
    for name, quiet in (("first", ""), ("second", "--quiet")):
        ended = train(tmp_path, f"-t 2 -s 3 {quiet} {rank_ten[0]}/train {name}", place)
    assert ended.stdout == ""
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize(
    ("options", "place"), [("-r 100", ALONE), ("-r 1e300 -q", ALONE), ("-r 100", Place(2)), ("-r 100", GPU)]
)
def test_a_diverging_step_gives_an_error_and_no_model(tmp_path, options, place):
    write_ratings(tmp_path / "train", planted(50, 40, 0.8, 2, 0.1))
    ended = train(tmp_path, f"{options} train model", place, status=1)
    assert len(re.findall(r"diverged in iteration \d+. Use a smaller rate", ended.stderr)) == 1
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("place", [ALONE, Place(2)])
def test_a_penalty_that_swamps_small_ratings_gets_a_warning(tmp_path, place):
    ratings = planted(50, 40, 0.8, 2, 0.1)
    ratings[:, 2] = (ratings[:, 2] - ratings[:, 2].mean() + 3) / 50
    write_ratings(tmp_path / "train", ratings)
    assert train(tmp_path, "train model", place).stderr.count("worse than their mean") == 1
    assert "worse than their mean" not in train(tmp_path, "-l2 0.002 train model", place).stderr
    assert Model.read(tmp_path / "model").rmse(ratings) < ratings[:, 2].std()


def test_threads_and_ranks_learn_as_much_in_an_epoch_as_one_thread(tmp_path):
    ratings = planted(12000, 100, 0.5, 4, NOISE)
    write_ratings(tmp_path / "train", ratings[5000:])
    write_ratings(tmp_path / "test", ratings[:5000])
    one, *others = (
        last_epoch(train(tmp_path, f"-k 64 -l2 0.01 -t 1 -s {threads} -p test train /dev/null", place))[1]
        for threads, place in ((1, ALONE), (3, ALONE), (1, Place(3)))
    )
    assert max(others) < 1.1 * one


def test_only_vectors_that_another_rank_needs_travel(tmp_path):
    """Each third of the users has 20 items of its own. Two thirds share 4 more, and all share 5."""
    groups = [[*range(20 * third, 20 * third + 20), *range(100, 105)] for third in range(3)]
    for third, more in enumerate([range(200, 204), range(300, 304), range(200, 204)]):
        groups[third] += more
    pairs = [(user, item) for user in range(300) for item in groups[user // 100]]
    ratings = np.array([(user, item, (1 + user % 3) * (1 + item % 2)) for user, item in pairs])
    write_ratings(tmp_path / "train", ratings)
    ended = train(tmp_path, "-k 5 -l2 0 train model", Place(3))
    sent, all_reduce = (5 * 3 + 4 * 2) * (5 + 1) * 4, 2 * 2 * (300 + 73) * 5 * 4
    assert f"bytes sent per iteration = {sent} (an all-reduce of all vectors: {all_reduce})" in ended.stdout
    assert Model.read(tmp_path / "model").rmse(ratings) < 0.05


@pytest.mark.parametrize("place", [ALONE, Place(2)], ids=str)
def test_cross_validation_scores_held_out_ratings(tmp_path, place):
    write_ratings(tmp_path / "signal", planted(250, 150, 0.8, 2, NOISE))
    write_ratings(tmp_path / "noise", planted(40, 30, 0.8, 2, 100))
    lines = train(tmp_path, "-v 3 -k 2 -l2 0.002 signal", place).stdout.splitlines()
    assert lines[0] == "fold      rmse" and lines[4] == "=============="
    folds = [float(line.split()[1]) for line in lines[1:4]]
    assert folds == pytest.approx([NOISE] * 3, rel=0.06) and len(set(folds)) == 3
    assert float(lines[5].removeprefix(" avg")) == pytest.approx(np.mean(folds), abs=1e-4)
    # This fits the training folds exactly.
    assert float(train(tmp_path, "-v 3 -k 32 -t 100 -q noise", place).stdout.removeprefix(" avg")) > 90
    assert not list(tmp_path.glob("*.model"))


def test_the_device_rules(tmp_path):
    write_ratings(tmp_path / "train", planted(50, 40, 0.8, 2, 0.1))
    train(tmp_path, "--device cpu train expected")
    assert "--device cpu" in train(tmp_path, "--gpu-memory 1k train", GPU, status=1).stderr
    assert "there is no GPU 3" in train(tmp_path, "--gpus 3 train", GPU, status=1).stderr
    assert not (tmp_path / "train.model").exists()
    assert re.fullmatch(r"Device: cpu .*\n", train(tmp_path, "--device auto train small", GPU).stderr)
    assert train(tmp_path, "train", GPU).stderr == "Device: gpu (GPU 0: Simulated GPU)\n"
    assert "goes on on the CPU" in train(tmp_path, "--device mix --gpu-memory 1k train spilled", GPU).stderr
    assert len({(tmp_path / name).read_bytes() for name in ("expected", "small", "spilled")}) == 1
