"""Simulates a database search of known truth, and writes it as a .pin file.

Each spectrum has one match, as after a concatenated search. A wrong match is a target or a decoy by the toss
of a coin, and its features do not depend on which.
"""

from pathlib import Path

import numpy as np

from bench.files import written_whole

SEARCHES = {"pin-500k": 500_000, "pin-5M": 5_000_000}  # The workloads, and their rows.
FEATURES = 20
CORRECT_SHARE = 0.35
ROWS_PER_BLOCK = 50_000
AMINO_ACIDS = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)
SHORTEST_PEPTIDE, LONGEST_PEPTIDE = 7, 26


def correct_matches(rows: int, seed: int) -> np.ndarray:
    """By row. A match's id ends in an underscore and its row."""
    return np.random.default_rng([seed, 0]).random(rows) < CORRECT_SHARE


def draw_features(rng: np.random.Generator, correct: np.ndarray, length: np.ndarray) -> dict[str, np.ndarray]:
    """Twenty features like a search engine's: correlated, skewed or discrete, and on unlike scales."""
    rows = len(correct)
    quality = correct * rng.gamma(3.0, 0.8, rows)

    def noise() -> np.ndarray:
        return rng.standard_normal(rows)

    luck = rng.gumbel(0, 0.6, rows)  # What lets a wrong match look good to several scores at once.
    charge = rng.choice([2, 3, 4], rows, p=[0.55, 0.35, 0.1])
    xcorr = 0.6 + 0.04 * length + 0.2 * (charge - 2) + 0.35 * (quality + luck) + 0.15 * noise()
    delta = 1 / (1 + np.exp(2.5 - 0.6 * quality - 0.4 * luck - 0.6 * noise()))
    mass_error = noise() * np.where(correct, 0.002, 0.006)
    return {
        "lnrSp": np.log(np.ceil(np.exp(np.maximum(0, 2 - 0.7 * quality + 1.3 * noise())))),
        "deltLCn": np.minimum(1, delta + 0.1 * rng.random(rows)),
        "deltCn": delta,
        "lnExpect": 1 - 1.6 * quality - 1.5 * luck + noise(),
        "Xcorr": xcorr,
        "Sp": np.exp(4.5 + 0.3 * quality + 0.2 * luck + 0.5 * noise()),
        "IonFrac": np.clip(0.45 - 0.01 * length + 0.05 * quality + 0.09 * noise(), 0, 1),
        "Mass": 111 * length + 18 + 60 * noise(),
        "PepLen": length,
        "Charge2": charge == 2,
        "Charge3": charge == 3,
        "Charge4": charge == 4,
        "enzN": rng.random(rows) < np.where(correct, 0.97, 0.8),
        "enzC": rng.random(rows) < np.where(correct, 0.98, 0.85),
        "enzInt": rng.poisson(np.where(correct, 0.25, 0.7)),
        "lnNumSP": 5 + 0.05 * length + 0.7 * noise(),
        "dM": mass_error,
        "absdM": np.abs(mass_error),
        "deltaRT": np.abs(noise()) * np.where(correct, 4, 11),
        "spectralAngle": 1 / (1 + np.exp(0.8 - 0.5 * quality - 0.8 * noise())),
    }


def as_text(values: np.ndarray, decimals: int = 0) -> np.ndarray:
    """A row of bytes for each number, with NULs where it is shorter than the longest."""
    scaled = np.rint(np.abs(values.astype(float)) * 10**decimals).astype(np.int64)
    powers = 10 ** np.arange(max(len(str(scaled.max())), decimals + 1))[::-1]
    digits = (scaled[:, None] // powers % 10 + ord("0")).astype(np.uint8)
    digits[(scaled[:, None] < powers) & (powers > 10**decimals)] = 0
    if decimals:
        digits = np.insert(digits, len(powers) - decimals, ord("."), axis=1)
    return np.column_stack([(values < 0).astype(np.uint8) * ord("-"), digits])


def words(text: bytes, where: np.ndarray) -> np.ndarray:
    return np.frombuffer(text, np.uint8) * where[:, None].astype(np.uint8)


def as_lines(cells: list[list[np.ndarray]]) -> bytes:
    """Each cell is a list of pieces from as_text() or words()."""
    always = np.ones(len(cells[0][0]), bool)
    line = [part for cell in cells for part in (*cell, words(b"\t", always))]
    line[-1] = words(b"\n", always)
    return np.column_stack(line).tobytes().translate(None, b"\0")


def mixed(numbers: np.ndarray) -> np.ndarray:
    """After SplitMix64: what a peptide's number says of it must look random, and be the same each time."""
    x = numbers.astype(np.uint64)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (x >> np.uint64(33)).astype(np.int64)


def block_of_rows(
    rng: np.random.Generator, first: int, correct: np.ndarray, all_rows: int
) -> tuple[list[str], bytes]:
    rows = len(correct)
    row, always = first + np.arange(rows), np.ones(rows, bool)
    target = correct | (rng.random(rows) < 0.5)
    # Present peptides are matched again and again, some far more often than others. Absent ones hardly ever.
    present = 1 + all_rows // 8
    peptide = np.where(
        correct, (present * rng.random(rows) ** 2).astype(int), rng.integers(present, 1 << 40, rows)
    )
    length = SHORTEST_PEPTIDE + mixed(peptide) % 11 + mixed(peptide + (1 << 41)) % 10
    places = np.arange(LONGEST_PEPTIDE)
    residues = AMINO_ACIDS[mixed(32 * peptide[:, None] + places) % 20] * (places < length[:, None])
    protein = np.where(correct, peptide // 12, mixed(peptide) % (present // 3 + 1))
    features = draw_features(rng, correct, length)

    cells = [
        [words(b"sample_01_", always), as_text(row)],
        [as_text(np.where(target, 1, -1))],
        [as_text(row + 1)],
        [as_text(features["Mass"], 4)],
        [as_text(features["Mass"] - features["dM"], 4)],
        *([as_text(values, 6 if values.dtype == float else 0)] for values in features.values()),
        [words(b"K.", always), residues, words(b".A", always)],
        [words(b"rev_", ~target), words(b"sp|P", always), as_text(protein), words(b"|SIM_HUMAN", always)],
    ]
    names = ["SpecId", "Label", "ScanNr", "ExpMass", "CalcMass", *features, "Peptide", "Proteins"]
    return names, as_lines(cells)


def write_pin(path: Path, rows: int, seed: int) -> None:
    rng = np.random.default_rng([seed, 1])
    correct = correct_matches(rows, seed)
    with written_whole(path) as out:
        for first in range(0, rows, ROWS_PER_BLOCK):
            names, text = block_of_rows(rng, first, correct[first : first + ROWS_PER_BLOCK], rows)
            out.write(("\t".join(names) + "\n").encode() * (first == 0) + text)
