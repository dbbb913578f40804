"""The commands that the package puts on PATH. Each replaces Python with the compiled program."""

import os
import signal
import sys
from collections.abc import Callable


def _launcher(name: str) -> Callable[[], None]:
    def launch() -> None:
        # Python ignores these, and the program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(f"{sys.modules['liblinear_gpu'].__path__[0]}/bin/{name}", [name, *sys.argv[1:]])

    return launch


train = _launcher("liblinear-train")
predict = _launcher("liblinear-predict")
scale = _launcher("liblinear-scale")
rescore = _launcher("liblinear-rescore")
