"""Installs the wheel, the sdist and this repository's HEAD, each into a clean environment, and uses them.

Usage: try_installs.py FOLDER, which holds the wheel and the sdist. The last two installs compile the engine.
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What the manylinux standard lets a wheel expect of the system, and what only a GPU's owner needs.
NOT_CARRIED = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|cublas|cublasLt|cusparse|nvJitLink)\.so")

USE = """
import lzma
from pathlib import Path
from liblinear.liblinearutil import *
from liblinear_gpu import LinearSVC

Path("data.xz").write_bytes(lzma.compress(b"1 1:1\\n-1 2:1\\n" * 50_000))
y, x = svm_read_problem("data.xz", return_scipy=True)
save_model("model", train(y, x, "-q -s 0"))
assert predict(y, x, load_model("model"))[1][0] == 100
assert LinearSVC().fit(x, y).score(x, y) == 1
"""


def try_install(requirement, folder):
    venv.create(folder / "env", with_pip=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{folder}/env/bin:{environment['PATH']}"

    def run(*command):
        options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
        return subprocess.run(command, check=True, **options).stdout

    run("pip", "install", "--quiet", "--disable-pip-version-check", requirement, "scikit-learn")
    run("python", "-W", "error", "-c", USE)
    # By their full paths, since Debian's programs have the same names.
    run(folder / "env/bin/liblinear-train", "-q", "data.xz", "model")
    assert "100%" in run(folder / "env/bin/liblinear-predict", "data.xz", "model", "predictions")

    (package,) = folder.glob("env/lib/*/site-packages/liblinear_gpu")
    assert (package / "py.typed").exists()
    for binary in [*package.glob("bin/*"), *package.glob("lib/*")]:
        for name, found in re.findall(r"(\S+) => (\S+)", run("ldd", binary)):
            assert found.startswith(str(folder)) or NOT_CARRIED.match(name), f"{binary.name} needs {found}"


def main(dist):
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    for requirement in (wheel.as_uri(), sdist.as_uri(), f"git+{ROOT.as_uri()}"):
        with tempfile.TemporaryDirectory() as folder:
            try_install(requirement, Path(folder).resolve())
        print(f"Installed and used {requirement}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
