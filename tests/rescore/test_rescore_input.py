"""The dialects of .pin files, and pooling them."""

import bz2
import functools
import gzip
import lzma

import pytest
from rescore_support import (
    FIRST_FEATURE,
    column,
    numbers,
    parse,
    refusal,
    rescore,
    separate_searches,
    simulated,
    to_text,
)

QUICK = "-i", 1, "-p", 1, "-n", 2, "--ensemble", 1


@functools.cache
def plain():
    return rescore(simulated(), *QUICK)


def changed(row, place, cell):
    pin = simulated()
    pin[row][place : place + 1] = [] if cell is None else cell.split("\t")
    return pin


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        bz2.compress,
        lambda text: lzma.compress(text, preset=0),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\t\n"),
        lambda text: b"\n# a note\n" + text.replace(b"\n", b"\n\n").rstrip(),
        lambda text: text.replace(b"\t1\t", b"\t+1\t").replace(b"\t-1\t", b"\t -1.0 \t"),
        lambda text: text.replace(b"SpecId\tLabel\tScanNr\tExpMass", b"#id\tlabel\tSCANNR\texpmass"),
        lambda text: text.replace(b"Peptide\tProteins", b"sequence\tproteinId1\tproteinId2"),
        lambda text: text.replace(b"\n", b"\ndefaultdirection\t-\t-\t-\t-\t0\t0\n", 1),
        lambda text: text + b"other\t0\n",
    ],
)
def test_the_way_a_file_was_saved_does_not_matter(saved):
    assert rescore(saved(to_text(simulated()).encode()), *QUICK).files == plain().files


@pytest.mark.parametrize("words", ["--stdinput-tab", "-", "-j /dev/stdin"])
def test_input_may_be_piped(words):
    assert rescore(*words.split(), *QUICK, input=to_text(simulated())).files == plain().files


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        (changed(1, 9, ""), "0.pin:2: column 10 ('Xcorr'): '' is not a finite number. --impute"),
        (changed(1999, 9, "-inf"), "0.pin:2000: column 10 ('Xcorr'): '-inf' is not a finite number"),
        (changed(7, 9, "1e99"), "0.pin:8: column 10 ('Xcorr'): '1e99' is too large"),
        (changed(7, 9, "1,5"), "0.pin:8: column 10 ('Xcorr'): '1,5' is not a number"),
        (changed(7, 9, None), "0.pin:8: column 25 ('spectralAngle'): 'K."),
        (changed(7, 9, "1\t2"), "more features than the header"),
        (changed(7, 26, None), "0.pin:8: the row ends in column 26 ('Peptide')"),
        (changed(7, 1, "target"), "0.pin:8: column 2 ('Label'): 'target' is no label"),
        (changed(7, 3, "?"), "0.pin:8: column 4 ('ExpMass'): '?' is not a finite number"),
        (simulated(5) + simulated(5), "0.pin:7: the header comes again"),
        (simulated(5)[1:], "0.pin:1: expected a header"),
        (to_text(simulated(5)).replace("\t", ",").encode(), "0.pin:1: expected a header with tabs"),
        (changed(0, 2, '"ScanNr"'), "0.pin:1: the header is quoted"),
        (changed(7, 25, '"K.PEPTIDE.R"'), "is quoted, but a .pin file has no quotes"),
        (changed(7, 26, '"sp|P1"'), "0.pin:8: the proteins are quoted"),
        (b"", "0.pin: the file is empty"),
        (gzip.compress(to_text(simulated()).encode())[:-99], "cut short"),
        ("absent.pin", "can't open input file absent.pin: No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_place(pin, message):
    assert message in refusal(pin)


def test_a_comment_with_a_tab_is_no_header():
    assert rescore([["# made by", "hand"], *simulated()], *QUICK).files == plain().files


def test_features_are_named_in_any_letter_case():
    header, *rows = simulated()
    lower = [name.lower() for name in header]
    alike = rescore([header, *rows[:1000]], [header, *rows[1000:]], *QUICK, "-V", "Xcorr")
    assert rescore([header, *rows[:1000]], [lower, *rows[1000:]], *QUICK, "-V", "XCORR").files == alike.files


def test_without_masses_a_short_runs_decoys_find_their_own_targets():
    def search(scans, label):
        rows = [
            [f"{scans}_{label}_{i}", label, str(i), str(i * int(label) % 17), "K.A.R", "p"]
            for i in range(scans)
        ]
        return [["SpecId", "Label", "ScanNr", "score", "Peptide", "Proteins"], *rows]

    results = rescore(search(300, "1"), search(300, "-1"), search(200, "1"), search(200, "-1"), *QUICK)
    assert results.summary["spectra"] == 500
    assert results.warned("1 more such pairs")
    # Both PSMs of a spectrum compete, so each run keeps one for each of its scans.
    results = rescore(search(300, "1"), search(300, "-1"), search(200, "1"), search(200, "-1"), *QUICK, "-Y")
    assert sum(name.startswith("200_") for name in results.by_id("score")) == 200


def test_proteins_that_look_joined_are_pointed_out():
    pin = simulated()
    for row in pin[1:]:
        row[26] += ";" + row[26] + "b"
    assert rescore(pin, *QUICK, "-f", "auto").warned("give -K ';'")
    assert not rescore(pin, *QUICK, "-f", "auto", "-K", ";").warned("give -K")


def test_a_missing_scan_column_is_pointed_out():
    pin = [[*row[:2], *row[3:]] for row in separate_searches()]
    results = rescore(pin, *QUICK)
    assert results.warned("no column ScanNr") and results.summary["spectra"] == len(pin) - 1


def test_a_numeric_peptide_is_a_peptide():
    results = rescore(changed(1, 25, "12345"), *QUICK)
    assert results.summary["features"] == plain().summary["features"]
    assert "\t12345\t" in results.files["m"] + results.files["M"]


def test_gaps_become_zero_or_are_imputed():
    def with_cells(*cells):
        pin = simulated()
        for row, cell in zip(pin[1:], cells, strict=False):
            row[9] = str(cell)
        return pin

    gaps = with_cells("", "NA", "NaN", "inf", "-inf")
    others = numbers(simulated(), "Xcorr")[5:]
    for word, filled in [("-o", [0] * 5), ("--impute", [others.mean()] * 3 + [others.max(), others.min()])]:
        results = rescore(gaps, word, *QUICK)
        assert results.by_id("score") == pytest.approx(
            rescore(with_cells(*filled), *QUICK).by_id("score"), abs=1e-4
        )
        assert results.warned("5 in 'Xcorr'") and len(results.summary["warnings"]) == 1


@pytest.mark.parametrize(("label", "lack"), [("1", "decoys"), ("-1", "targets"), ("none", "PSMs")])
def test_input_without_both_labels_is_fatal_or_finds_nothing(label, lack):
    pin = [row for row in simulated() if row[1] in ("Label", label)]
    assert f"the input has no {lack}" in refusal(pin)
    results = rescore(pin, "-o", "-f", "auto", "--report", "page")
    assert results.warned(f"no {lack}")
    assert len(results["m"]) + len(results["M"]) == len(pin) + 1
    assert {*results.by_id("q-value").values(), *results.by_id("posterior_error_prob").values()} <= {1}


def test_pooled_files_are_matched_by_name_and_their_scans_do_not_compete():
    first, second = simulated(), simulated(seed=2)
    for row, twin in zip(second[1:], first[1:], strict=True):
        row[0], row[3] = "second_" + row[0], twin[3]
    charge = second[0].index("Charge4")
    shuffled = [
        [*row[:FIRST_FEATURE], *reversed(row[FIRST_FEATURE:charge] + row[charge + 1 : -2]), *row[-2:]]
        for row in second
    ]
    results = rescore(first, shuffled, "-Y", *QUICK)
    assert results.warned("'Charge4' is missing from 1 of 2 files, such as 1.pin")
    assert (results.summary["spectra"], results.summary["search"]) == (4000, "concatenated")
    for row in second[1:]:
        row[charge] = "0"
    assert results.files == rescore(first, second, "-Y", *QUICK).files


def test_the_pooled_input_can_be_written_and_read_again(tmp_path):
    first = simulated()
    first.insert(1, ["DefaultDirection", *"----", "0", "0", "1.5", "-1"])
    results = rescore(first, simulated(seed=2), "-J", tmp_path / "pooled", *QUICK)
    assert "starts from the default direction" in results.log
    assert rescore(tmp_path / "pooled", *QUICK).files["w"] == results.files["w"]
    header, _direction, *rows = parse((tmp_path / "pooled").read_text())
    assert numbers([header, *rows], "CalcMass")[0] == float(first[2][4])


def test_several_ranks_of_one_search_are_not_taken_for_separate_searches():
    for ranks in (2, 5):
        pin = simulated()
        for row in pin[1:]:
            row[2:4] = str(int(row[2]) // ranks), "1000"
        results = rescore(pin, *QUICK)
        assert (results.summary["search"], results.summary["mix_max"]) == ("concatenated", False)
        assert "as the ranks of one search do" in results.log
    assert rescore(pin, "-I", "separate", *QUICK).summary["mix_max"]
    assert rescore(pin, "-I", "concatenated", "-Y", *QUICK).summary["psms"] == results.summary["psms"]


def test_crux_targets_and_decoys_compete_across_file_names():
    pin = separate_searches()
    names = {"Label": "filename", "1": "run.target.txt", "-1": "run.decoy.txt"}
    crux = [
        [*row[:2], names[row[1]], row[2], "rt" if row[1] == "Label" else "12.50", *row[3:]] for row in pin
    ]
    results, expected = rescore(crux, "-Y", "--output-retention-time", *QUICK), rescore(pin, "-Y", *QUICK)
    assert results.warned("count as one run") and results.by_id("q-value") == expected.by_id("q-value")
    header = plain()["m"][0]
    assert results["m"][0] == [header[0], "filename", *header[1:], "rt"]
    assert {(row[1], row[-1]) for row in results["M"][1:]} == {("run.decoy.txt", "12.50")}
    apart = [[row for row in pin if row[1] != label] for label in ("-1", "1")]
    assert rescore(*apart, "-Y", *QUICK).files == expected.files


@pytest.mark.parametrize("strays", [1, 60])
def test_rows_of_the_other_label_do_not_stop_two_files_from_competing(strays):
    header, *rows = separate_searches()
    targets, decoys = ([row for row in rows if row[1] == label] for label in ("1", "-1"))
    for target, decoy in zip(targets[:strays], decoys[-strays:], strict=True):
        target[1], decoy[1] = "-1", "1"
    apart = rescore([header, *targets], [header, *decoys], "-Y", *QUICK)
    assert apart.warned("count as one run")
    assert apart.files == rescore([header, *targets, *decoys], "-Y", *QUICK).files


def test_msfraggers_dialect():
    header, *rows = simulated()
    pin = [[*header[:4], "retentiontime", "rank", *header[5:]]]
    pin += [[*row[:4], "31.2", "1", *row[5:], "sp|Q1|OTHER", ""] for row in rows]
    results = rescore(pin, *QUICK)
    assert results.summary["features"] == ["rank", *header[5:-2]]
    assert results["m"] == [plain()["m"][0]] + [[*row, "sp|Q1|OTHER"] for row in plain()["m"][1:]]


def sage():
    header, *rows = simulated()
    pin = [[*header[:5], "FileName", "retentiontime", "z=other", "ln(-poisson)", *header[5:]]]
    for number, row in enumerate(rows):
        scan = f"controllerType=0 controllerNumber=1 scan={number // 2}"
        # Without their first and last two residues, all these peptides would be one.
        peptide = f"{row[-2][2:4]}M[+15.9949]PEPTIDE{row[-2][4:6]}"
        proteins = row[-1] + (";sp|Q1|SHARED" if number % 3 == 0 else "")
        cells = ["NaN" if number % 3 else "2.5", *row[5:-2], peptide, proteins]
        pin.append([*row[:2], scan, "900.5", row[4], f"run {number % 2}.mzML", "8.7", "0", *cells])
    return pin


def test_sages_dialect():
    pin = sage()
    results = rescore(pin, "-Y", "--impute", "-f", "auto")
    assert results.summary["features"][:2] == ["z=other", "ln(-poisson)"]
    assert results.summary["spectra"] == 2000 and results.accepted() > 300
    assert set(column(results["m"], "filename")) == {"run 0.mzML", "run 1.mzML"}
    assert sorted(column(results["r"], "peptide")) == sorted({row[-2] for row in pin if row[1] == "1"})
    assert results.accepted("proteins", "0.05") > 0 and "SHARED" not in results.files["l"]
    pin[0][7] = "posterior_error"
    assert rescore(pin, "-o", *QUICK).warned("Sage's own estimate")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", ["A;B", "C"]),
        ("-K ;", ["A;B;C"]),
        ("-K ,", ["A;B,C"]),
        ("--output-protein-separator ,", ["A;B,C"]),
        ("-K ; --output-protein-separator |", ["A|B|C"]),
    ],
)
def test_separators_lose_no_protein(words, expected):
    pin = [row if row[1] == "Label" else [*row[:-1], "A;B", "C"] for row in simulated(300)]
    assert all(row[5:] == expected for row in rescore(pin, *words.split(), *QUICK)["m"][1:])
