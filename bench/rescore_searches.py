"""Simulated searches of any shape, in which the truth of each PSM, peptide and protein is known.

A peptide, right or wrong, is matched by several spectra with much the same features. A wrong one is a target
or a decoy by the toss of a coin. The names tell the truth: the id of a wrong match begins with WRONG, and the
name of a protein that is not in the sample with ABSENT.
"""

from dataclasses import dataclass

import numpy as np

from bench.rescore_pin import AMINO_ACIDS, as_lines, as_text, mixed, words

WRONG, ABSENT = "wrong", "absent"
SIGNAL = np.array(
    [3, 1.5, 1.2, 0.9, 0.9]
)  # What a right match adds to the first features. The rest are noise.
SHARED_VARIANCE = 0.8  # Of a feature, among the matches of one peptide.


@dataclass(frozen=True)
class Search:
    rows: int
    features: int
    right: float  # The share of spectra whose peptide is found.
    spectra: int = 1  # For each peptide, on average.
    ranks: int = 1  # Matches for each spectrum. All but the first are wrong.


def draw_peptides(rng: np.random.Generator, search: Search) -> np.ndarray:
    """The number of each row's peptide. The rows of a spectrum come together."""
    scans = search.rows // search.ranks
    by_rank = [
        rng.permutation(np.repeat(np.arange(scans), rng.geometric(1 / search.spectra, scans))[:scans])
        for _ in range(search.ranks)
    ]
    return np.ravel(np.column_stack(by_rank) + scans * np.arange(search.ranks))


def simulate(search: Search, seed: int) -> bytes:
    """The text of a .pin file."""
    rng = np.random.default_rng([seed, search.rows, search.features, search.spectra, int(100 * search.right)])
    peptide = draw_peptides(rng, search)
    rows = len(peptide)
    row, always = np.arange(rows), np.ones(rows, bool)
    right = (rng.random(rows) < search.right)[peptide] & (row % search.ranks == 0)
    target = right | (rng.random(rows) < 0.5)[peptide]

    shared, own = rng.standard_normal((2, rows, search.features), np.float32)
    features = np.sqrt(SHARED_VARIANCE) * shared[peptide] + np.sqrt(1 - SHARED_VARIANCE) * own
    features[:, : len(SIGNAL)] += right[:, None] * SIGNAL[: search.features]

    # The sample has a protein for every two right peptides. A wrong peptide may come from any protein.
    present = 1 + len(np.unique(peptide[right])) // 2
    database = present + len(np.unique(peptide))
    protein = (rng.random(rows)[peptide] * np.where(right, present, database)).astype(int)
    residues = AMINO_ACIDS[mixed(32 * peptide[:, None] + np.arange(12)) % 20]
    cells = [
        [words(WRONG.encode(), ~right), as_text(row)],
        [as_text(np.where(target, 1, -1))],
        [as_text(row // search.ranks + 1)],
        *([as_text(column, 3)] for column in features.T),
        [words(b"K.", always), residues, words(b"[15.99]", rng.random(rows) < 0.2), words(b"K.A", always)],
        [words(b"rev_", ~target), words(ABSENT.encode(), protein >= present), as_text(protein)],
    ]
    names = ["SpecId", "Label", "ScanNr", *(f"f{j}" for j in range(search.features)), "Peptide", "Proteins"]
    return ("\t".join(names) + "\n").encode() + as_lines(cells)
