"""Evidence that the q-values and PEPs mean what they say."""

import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rescore_support import (
    AS_PERCOLATOR,
    column,
    many_runs,
    numbers,
    public_pin,
    rescore,
    separate_searches,
    simulated,
)

from bench.rescore_error_rates import Runner, flip_check, measure_cell
from bench.rescore_pin import correct_matches
from bench.rescore_searches import Search, simulate

pytestmark = many_runs


def wrong_targets(results, rows, seed=1):
    return ~correct_matches(rows, seed)[[int(i.rpartition("_")[2]) for i in column(results["m"], "PSMId")]]


@pytest.mark.parametrize("words", ["--ensemble 1", "--ensemble 3 -N 20000"])
def test_q_values_and_peps_are_calibrated_on_known_truth(words):
    rows = 60_000
    results = rescore(simulated(rows), *words.split(), threads=2)
    wrong = wrong_targets(results, rows)
    scores, q, pep = (numbers(results["m"], name) for name in ("score", "q-value", "posterior_error_prob"))
    for threshold in (0.01, 0.05, 0.2):
        expected = threshold * np.sum(q <= threshold)
        assert wrong[q <= threshold].sum() == pytest.approx(expected, abs=3 * np.sqrt(2 * expected))
    for low, high in [(0, 0.01), (0.01, 0.1), (0.1, 0.3), (0.3, 0.6), (0.6, 0.9), (0.9, 1)]:
        expected = pep[band := (pep > low) & (pep <= high)].sum()
        assert wrong[band].sum() == pytest.approx(expected, abs=3 * np.sqrt(2 * expected))
    assert np.all(np.diff(scores) <= 0) and np.all(np.diff(q) >= 0) and np.all(np.diff(pep) >= 0)
    # No plateaus: where the scores differ, so do the PEPs.
    assert np.all(np.diff(pep)[(np.diff(scores) < -1e-4) & (q[1:] <= 0.05)] > 0)


@pytest.mark.parametrize(
    ("search", "options", "runs"),
    [
        (Search(1000, 5, 0.5, spectra=5), "--ensemble 2", 300),
        (Search(1000, 40, 0.5), "-N 300000", 12),
        (Search(4000, 60, 0.3, spectra=5), "--ensemble 2", 12),
        (Search(6000, 40, 0.6, spectra=3, ranks=3), "--ensemble 1 -N 5000", 12),
    ],
    ids=["repeated matches", "-N", "repeated peptides", "ranks"],
)
def test_the_true_fdr_holds_where_it_does_not_with_percolators_folds(search, options, runs):
    cell = measure_cell(Runner(), search, options, runs)
    assert cell.holds() and cell.counts[:, 0].mean() > 100, cell
    control = measure_cell(Runner(), search, f"{options} {AS_PERCOLATOR} -O", runs)
    assert not control.holds(), control


def test_decoys_that_are_labelled_as_targets_gain_nothing():
    # Few peptides with many spectra and features each: a model that has seen one knows it again.
    pin = simulate(Search(1000, 40, 0.3, spectra=5), 1)
    for option, is_fair in [("--ensemble=2", True), (AS_PERCOLATOR, False)]:
        share, error = flip_check(Runner([*Runner.command, "-O", option]), pin, runs=30)
        assert (abs(share - 0.5) <= 3 * error) == is_fair, share


def test_pi0_and_peps_of_separate_searches_are_calibrated():
    rows = 20_000
    results = rescore(separate_searches(rows), "-i", 3, "--ensemble", 2)
    pep = numbers(results["m"], "posterior_error_prob")
    assert results.summary["psms"]["pi0"] == pytest.approx(wrong_targets(results, rows).mean(), abs=0.03)
    expected = pep[pep < 0.5].sum()
    assert wrong_targets(results, rows)[pep < 0.5].sum() == pytest.approx(
        expected, abs=3 * np.sqrt(2 * expected)
    )


@pytest.mark.parametrize("words", ["-Y", "-Y --ensemble 1 -N 1000", "-y"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_shuffled_labels_give_no_discoveries(words, seed):
    pin = separate_searches(3000)
    for row, label in zip(
        pin[1:], np.random.default_rng(seed).permutation(column(pin, "Label")), strict=True
    ):
        row[1] = str(label)
    results = rescore(pin, *words.split())
    assert results.accepted("psms") == results.accepted("peptides") == 0
    assert np.median(numbers(results["m"], "posterior_error_prob")) > 0.8


def test_a_feature_that_gives_the_label_away_is_pointed_out():
    pin = [[*row[:5], "Leak" if row[0] == "SpecId" else row[1], *row[5:]] for row in simulated()]
    assert rescore(pin).warned("gives the label away")
    assert rescore(pin, "-y").warned("pi0 is unknown")


def entrapment_estimate(results):
    """Matches to `mimic` proteins alone are wrong, and so are 1 / 0.894 as many in all."""
    accepted = [row[5:] for row in results["m"][1:] if float(row[2]) <= 0.01]
    return (
        sum(all(name.startswith("mimic") for name in proteins) for proteins in accepted)
        / 0.894
        / len(accepted)
    )


@pytest.mark.parametrize("name", ["sequest_yeast", "msaid_10k"])
def test_the_default_halves_percolators_spread_over_seeds_and_keeps_the_fdr(name):
    pin = public_pin(name)
    with ThreadPoolExecutor() as pool:
        runs = [
            list(pool.map(lambda seed, words=words: rescore(pin, "-Y", "-S", seed, *words), range(1, 11)))
            for words in ([AS_PERCOLATOR], [])
        ]
    single, ensemble = ([results.accepted() for results in each] for each in runs)
    assert statistics.stdev(ensemble) <= statistics.stdev(single) / 2
    assert np.ptp(ensemble) <= np.ptp(single) / 2
    assert statistics.mean(ensemble) >= statistics.mean(single)
    if name == "sequest_yeast":
        assert all(0 < entrapment_estimate(results) <= 0.015 for each in runs for results in each)


def test_an_ensemble_scores_a_match_with_one_model_of_each_split_and_none_that_saw_it():
    # Each of these spectra has a feature of its own, which only a model that saw it can give any weight.
    pin = simulated()
    marked = [number for number, row in enumerate(pin) if row[1] == "-1"][:8]
    for number, row in enumerate(pin):
        row[5:5] = [f"own{each}" if number == 0 else str(int(number == each)) for each in marked]
        if number in marked:
            row[pin[0].index("Xcorr")] = "6"  # Well inside the margin.
    results = rescore(pin, "--ensemble", 4, "-u", "-V", "deltCn", "-O")
    models = results.weights(raw=True).reshape(4, 3, -1)
    for feature, number in enumerate(marked):
        unseen = models[models[:, :, feature] == 0]
        assert len(unseen) == 4
        expected = np.mean(unseen @ np.array([*pin[number][5:-2], 1], float))
        assert results.by_id("score")[pin[number][0]] == pytest.approx(expected, abs=1e-4)
