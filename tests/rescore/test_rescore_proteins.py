"""Picked proteins, on a case small enough to work out by hand."""

import gzip

import pytest
from rescore_support import refusal, rescore

FASTA = b""">whole a description
AAAAAAKCCCCCCK
DDDDDDKEEEEEEK
>twin
aaaaaakcccccckddddddkeeeeeek*
>fragment
CCCCCCKDDDDDDK
>uncut
GGAAAAAAKPHHHHHHK
>other
FFFFFFKEEEEEEKIIIIIIK
>rev_whole
KEEEEEEKDDDDDDKCCCCCCKAAAAAA
"""
MATCHES = [
    ("CCCCCCK", "whole twin fragment"),
    ("EEEEEEK", "whole twin other"),
    ("KIIIIII", "rev_other"),
    ("AAAAAAK", "whole twin"),
    ("FFFFFFK", "other"),
    ("KAAAAAA", "rev_whole rev_twin"),
    ("GGAAAAAAKPHHHHHHK", "uncut"),
]
PIN = [["SpecId", "Label", "ScanNr", "score", "Peptide", "Proteins"]] + [
    [
        f"id{rank}",
        "-1" if "rev_" in proteins else "1",
        str(rank),
        str(-rank),
        f"-.{peptide}.-",
        *proteins.split(),
    ]
    for rank, (peptide, proteins) in enumerate(MATCHES)
]
BY_SCORE = PIN, "--static", "-W", b"score\tm0\n1\t0\n1\t0\n"


def groups(*words):
    results = rescore(*BY_SCORE, *words)
    return [[row[0], row[1], row[4]] for letter in "lL" for row in results[letter][1:]]


@pytest.mark.parametrize(
    "fasta", [FASTA, gzip.compress(FASTA.replace(b"\n", b"\r\n"))], ids=["plain", "packed"]
)
def test_contained_proteins_are_merged_and_the_better_of_a_pair_is_picked(fasta):
    expected = [
        ["whole", "1", "CCCCCCK AAAAAAK "],
        ["uncut", "5", "GGAAAAAAKPHHHHHHK "],
        ["rev_other", "2", "KIIIIII "],
    ]
    assert groups("-f", fasta) == expected


def test_merged_proteins_are_named_on_request():
    assert groups("-f", FASTA, "-g")[0][0] == "whole,twin"
    assert groups("-f", FASTA, "-c")[0][0] == "whole,fragment"
    assert groups("-f", FASTA, "-c", "-g", "-z", "no_enzyme")[0][0] == "whole,twin,fragment"


def test_the_enzyme_decides_what_is_contained():
    assert groups("-f", FASTA, "-z", "lys-n")[1] == ["uncut", "5", "GGAAAAAAKPHHHHHHK "]
    assert ["whole", "2", "AAAAAAK "] in groups("-f", FASTA, "-z", "lys-n")


def test_without_a_fasta_file_every_shared_peptide_is_dropped():
    assert [name for name, *_ in groups("-f", "auto", "-P", "rev_")] == ["uncut", "rev_other"]


def test_mistakes_are_named():
    assert "no protein starts with the decoy prefix 'decoy_'" in refusal(
        *BY_SCORE, "-f", "auto", "-P", "decoy_"
    )
    assert "2.pin:1: expected a FASTA header" in refusal(*BY_SCORE, "-f", b"AAAK\n")
    assert "unknown enzyme 'rennet'. There are trypsin," in refusal(PIN, "-z", "rennet")
    assert rescore(*BY_SCORE, "-f", b">another\nAAAAAAK\n").warned("such as 'whole', are merged with none")
