import bz2
import ctypes
import gzip
import io
import lzma

import pytest
from python_support import examples

from bench.paths import BUILD
from liblinear_gpu.liblinearutil import load_model, predict, save_model, svm_read_problem, train


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_model_loads_here_and_through_the_c_api(tmp_path, pack):
    x, y = examples()
    x.resize(len(y), 5000)  # The packed file has fewer bytes than the model has weights.
    model = train(y, x, "-q -s 0 -B 1")
    save_model(tmp_path / "model", model)
    text = (tmp_path / "model").read_bytes()
    (tmp_path / "packed").write_bytes(pack(text))
    assert predict(y, x, load_model(tmp_path / "packed"), "-q") == predict(y, x, model, "-q")

    library = ctypes.CDLL(str(BUILD / "lib/liblinear.so.6"))
    library.load_model.restype = ctypes.c_void_p
    loaded = ctypes.c_void_p(library.load_model(bytes(tmp_path / "packed")))
    assert library.save_model(bytes(tmp_path / "copy"), loaded) == 0
    library.free_and_destroy_model(ctypes.byref(loaded))
    assert (tmp_path / "copy").read_bytes() == text

    (tmp_path / "packed").write_bytes(pack(text)[:-1])
    assert load_model(tmp_path / "packed") is None
    assert library.load_model(bytes(tmp_path / "packed")) is None


@pytest.mark.parametrize(
    ("text", "cause"), [("1 1 5\n0 2 5\n", "plain table"), ("1 5\n0 1:1\n", "line of counts")]
)
def test_rows_in_another_format_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        svm_read_problem(io.StringIO(text))


def test_an_open_file_that_is_rewritten_while_it_is_read_is_refused(tmp_path):
    class Rewritten(io.FileIO):
        def read(self, size):
            chunk = super().read(6)
            path.write_text("1 1:1\n" * 2)
            return chunk

    path = tmp_path / "data"
    path.write_text("1 1:1\n" * 6)
    with Rewritten(path) as file, pytest.raises(ValueError, match="has changed"):
        svm_read_problem(file)
