"""How ranks read their parts, what they do about faults, and checkpoints."""

import gzip
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from mpi_support import command_for, draw, finish, launch, lines_of, needs_mpi, train, write_data

from bench.certify import read_model
from bench.mpi_launch import MPI_TRAIN

pytestmark = needs_mpi

EXACT = "-s 0 -e 1e-8"
LINES = lines_of(*draw(200, 8, 0.6, classes=3))


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").write_text("".join(LINES))
    return tmp_path / "data"


def in_folders(folders, *words, program=MPI_TRAIN):
    """One rank in each, as if they were on machines with disks of their own."""
    more = [word for folder in folders[1:] for word in (":", "-n", 1, "-wdir", folder, program, *words)]
    return command_for(1, folders[0], program, *words, *more, program="-wdir")


def assert_fails_once(command, message):
    ended = launch(command)
    assert ended.returncode == 1
    assert ended.stderr.count(message) == 1, ended.stderr
    return ended


@pytest.mark.parametrize(
    "content",
    [
        ("\ufeff" + "\r\n# note\r\n".join(line.strip() for line in LINES)).encode(),
        gzip.compress("".join(LINES).encode()),
        "".join(line.strip().ljust(99) + "\n" for line in LINES).encode(),  # Every part begins with a line.
        "".join([*LINES[:9], "#" * 600_000 + "\n", *LINES[9:]]).encode(),  # Most parts lie within one line.
    ],
    ids=["windows", "gzip", "aligned", "long line"],
)
def test_the_parts_of_a_shared_file_have_each_row_once(content, data, tmp_path):
    expected = train(0, EXACT, data, tmp_path).model
    data.write_bytes(content)
    got = train(5, EXACT, data, tmp_path)
    rows = [rank["rows"] for rank in got.report["ranks"]]
    assert sum(rows) == len(LINES) > max(rows)
    assert got.model.labels == expected.labels
    np.testing.assert_allclose(got.model.w, expected.w, atol=1e-6)


@pytest.mark.parametrize(("name", "pack"), [("data.sub", bytes), ("data.sub.gz", gzip.compress)])
def test_shards_of_one_name_must_end_in_sub(name, pack, data, tmp_path):
    expected = train(0, EXACT, data, tmp_path).model
    a, b = tmp_path / "a", tmp_path / "b"
    for folder, lines in ((a, LINES[:120]), (b, LINES[120:])):
        folder.mkdir()
        (folder / "data").write_text("".join(lines))
        (folder / name).write_bytes(pack("".join(lines).encode()))
    words = [*EXACT.split(), "--report", tmp_path / "report", name, tmp_path / "model"]
    got = finish(in_folders([a, a, b], *words), tmp_path)
    np.testing.assert_allclose(got.model.w, expected.w, atol=1e-6)
    assert_fails_once(in_folders([a, b], "data"), "ranks 0 and 1 find different files under the name data")


def test_a_damaged_row_is_numbered_within_its_shard(tmp_path):
    for machine, text in {
        "a": "1 0:1 1:1 2:0 3:0\n",
        "b": "2 0:2 1:0 2:1 3:0 \n2 0:3 1:0.00 3:1.0\n",
    }.items():
        (tmp_path / machine).mkdir()
        (tmp_path / machine / "data.sub").write_text(text)
    folders = [tmp_path / machine for machine in "bab"]  # Ranks 0 and 2 get a row each.
    words = ["--device", "cpu", "-t", 4, "data.sub", os.devnull]
    command = in_folders(folders, *words, program=MPI_TRAIN.with_name("mpi-svm-train"))
    assert_fails_once(command, "data.sub of rank 2: row 2 leaves out")


def test_copies_that_differ_only_in_the_middle_are_refused(tmp_path):
    for folder, middle in ((tmp_path / "a", "1 2:1\n"), (tmp_path / "b", "0 2:1\n")):
        folder.mkdir()
        (folder / "data").write_text("1 1:1\n0 2:1\n" * 20000 + middle + "1 1:1\n" * 20000)
    assert_fails_once(in_folders([tmp_path / "a", tmp_path / "b"], "data"), "find different files")


def test_a_line_of_counts_is_refused_though_it_is_a_ranks_whole_part(data, tmp_path):
    data.write_text("2 20000 2\n1 1:1\n0 2:1\n")
    assert_fails_once(command_for(3, data, tmp_path / "model"), "seems to be a line of counts")


def test_only_rank_0_needs_the_initial_model_and_the_weights(data, tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    a.mkdir()
    b.mkdir()
    np.savetxt(a / "weights", np.arange(len(LINES)) % 3)
    expected = train(0, f"{EXACT} -B 1 -W {a}/weights", data, tmp_path)
    (tmp_path / "model").rename(a / "start")
    words = f"-s 0 -B 1 -W weights -i start --report {tmp_path}/report {data} {tmp_path}/model".split()
    got = finish(in_folders([a, b], *words), tmp_path)
    assert got.report["iterations"] <= 3
    np.testing.assert_allclose(got.model.w, expected.model.w, atol=1e-6)


def test_warnings_of_many_ranks_are_cut_short_and_an_unread_shard_is_named(tmp_path):
    for rank in range(6):
        (tmp_path / f"data.{rank}").write_text("".join([*LINES, "1 1:1 stray\n"]))
    warnings = train(5, "-q", tmp_path / "data.%r", tmp_path).report["warnings"]
    assert warnings[1] == f"{tmp_path}/data.5 is not read: there is no rank 5"
    assert [warning.split(":")[0] for warning in warnings[2:]] == [
        *(f"rank {rank}" for rank in (1, 2, 3)),
        "and 1 more from other ranks",
    ]


@pytest.mark.parametrize("line", [1, 190])
def test_a_bad_line_is_named_once_and_the_old_model_stays(line, data, tmp_path):
    data.write_text("".join([*LINES[: line - 1], "1 2:x\n", *LINES[line:]]))
    (tmp_path / "model").write_text("old")
    ended = assert_fails_once(command_for(3, data, tmp_path / "model"), f"{data}:{line}:")
    assert f"Wrong input format at line {line}\n" in ended.stderr
    assert "told to terminate" not in ended.stderr
    assert (tmp_path / "model").read_text() == "old"


def test_a_fault_ends_a_rank_that_would_wait_for_ever(tmp_path):
    os.mkfifo(tmp_path / "data.0")
    assert_fails_once(
        command_for(2, tmp_path / "data.%r", tmp_path / "model"), f"input file {tmp_path}/data.1"
    )


def test_a_warning_of_one_rank_reaches_the_user(data, tmp_path):
    data.write_text("".join([*LINES, "1 1:1 stray\n"]))
    got = train(2, "-q -w7 2", data, tmp_path)
    assert got.stderr.count("WARNING") == len(got.report["warnings"]) == 2
    assert f"rank 1: {data}:201:" in got.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-s 5 {data} {model}", "needs -s 0, 1, 2, 7, 11 or 12"),
        ("--method sgd {data} {model}", "one of newton, fd-svrg, ring, adadelay"),
        ("--multilabel {data} {model}", "no multi-label training"),
        ("-s 0 -c inf {data} {model}", "only logistic regression on one machine"),
        ("--bits 8 {data} {model}", "need --method ring"),
        ("--method ring -s 0 -B 1 -R {data} {model}", "-R needs --method newton"),
        ("--checkpoint {data} {data} {model}", "would overwrite the input file"),
        ("/dev/null {model}", "not a regular file"),
        ("-s 0 -c 1e308 {data} {model}", "numerical failure"),
        ("{data} /dev/full", "can't save model"),
    ],
)
def test_refusals(words, message, data, tmp_path):
    assert_fails_once(command_for(2, *words.format(data=data, model=tmp_path / "model").split()), message)
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("command", [command_for(2, "--help"), [MPI_TRAIN, "--help"]], ids=["ranks", "alone"])
def test_help_is_printed_once(command):
    ended = launch(command)
    assert (ended.returncode, ended.stdout.count("Usage: mpi-train")) == (0, 1)


def test_after_a_rank_is_killed_training_resumes_from_the_checkpoint(tmp_path):
    data = write_data(tmp_path / "data", *draw(300, 40, 0.2, classes=3))
    checkpoint, model = tmp_path / "checkpoint", tmp_path / "model"
    # With so small a step and tolerance it goes on until it is stopped.
    endless = "-s 0 --method fd-svrg --step 1e-6 -e 1e-15 --max-iter 2000000000"
    command = command_for(2, *endless.split(), "--checkpoint", checkpoint, data.path, model)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as launcher:
        next(line for line in launcher.stdout if line.startswith("iter  2"))
        ranks = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
        os.kill(int(ranks[1]), signal.SIGKILL)
        launcher.stdout.read()
    assert launcher.returncode != 0
    assert not model.exists()
    assert data.objective(read_model(checkpoint)) < 3 * 300 * np.log(2)
    best = data.objective(train(0, EXACT, data.path, tmp_path).model)
    assert data.objective(train(3, f"-s 0 -i {checkpoint}", data.path, tmp_path).model) <= 1.01 * best


def test_a_long_run_saves_any_number_of_checkpoints(tmp_path):
    data = write_data(tmp_path / "data", *draw(300, 40, 0.2))
    checkpoint = tmp_path / "checkpoint"
    endless = "-q -s 0 --method fd-svrg --step 1e-6 -e 1e-15 --max-iter 2000000000"
    command = command_for(1, *endless.split(), "--checkpoint", checkpoint, data.path, tmp_path / "model")
    versions = set()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as launcher:
        while len(versions) < 40 and launcher.poll() is None:
            if checkpoint.exists():
                versions.add(checkpoint.read_bytes())
        launcher.terminate()
    assert len(versions) == 40


@pytest.mark.parametrize(("split", "other"), [("rows", "features"), ("features", "rows")])
def test_a_checkpoint_of_newton_is_an_accepted_model_that_any_ranks_resume(split, other, tmp_path):
    data = write_data(tmp_path / "data", *draw(300, 40, 0.2))
    checkpoint = tmp_path / "checkpoint"
    first = train(2, f"-s 2 --max-iter 1 --split {split} --checkpoint {checkpoint}", data.path, tmp_path)
    saved = data.objective(read_model(checkpoint))
    assert saved == pytest.approx(first.report["objective"], rel=1e-9)
    resumed = train(3, f"-s 2 --split {other} -i {checkpoint}", data.path, tmp_path)
    assert resumed.stdout.splitlines()[1].startswith(f"init f {saved:.3e}")


def test_a_checkpoint_keeps_the_start_of_classes_that_have_not_had_their_turn(tmp_path):
    data = write_data(tmp_path / "data", *draw(600, 10, 1, classes=20))
    start, checkpoint = tmp_path / "start", tmp_path / "checkpoint"
    before = train(0, "-s 1 -e 1e-5 -c 0.5", data.path, tmp_path).model
    (tmp_path / "model").rename(start)
    train(2, f"-s 1 -i {start} --checkpoint {checkpoint}", data.path, tmp_path)
    assert data.objective(read_model(checkpoint)) < data.objective(before)
