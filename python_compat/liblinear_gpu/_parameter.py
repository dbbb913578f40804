"""LIBLINEAR's `parameter`, and the options that fill it."""

from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_double, c_int
from enum import IntEnum
from typing import Any, ClassVar

Options = str | Sequence[Any]


class solver_names(IntEnum):
    L2R_LR = 0
    L2R_L2LOSS_SVC_DUAL = 1
    L2R_L2LOSS_SVC = 2
    L2R_L1LOSS_SVC_DUAL = 3
    MCSVM_CS = 4
    L1R_L2LOSS_SVC = 5
    L1R_LR = 6
    L2R_LR_DUAL = 7
    L2R_L2LOSS_SVR = 11
    L2R_L2LOSS_SVR_DUAL = 12
    L2R_L1LOSS_SVR_DUAL = 13
    ONECLASS_SVM = 21


# Apart, so that programs that go through solver_names meet only LIBLINEAR's.
class softmax_names(IntEnum):
    L2R_MULTINOMIAL_LR = 100  # -s 0 --multinomial
    L1R_MULTINOMIAL_LR = 101  # -s 6 --multinomial


def print_null(s: object) -> None:
    """A print function that prints nothing."""


PRINT_STRING_FUN = CFUNCTYPE(None, c_char_p)
ctypes_print_null = PRINT_STRING_FUN(print_null)

# The other solvers have 0.1.
_DEFAULT_TOLERANCES = {0: 0.01, 2: 0.01, 5: 0.01, 6: 0.01, 11: 0.0001, 21: 0.01, 100: 0.01}


def _integer(least: int) -> Callable[[Any], int]:
    def convert(word: Any) -> int:
        if not least <= int(word) < 2**31:
            raise ValueError(f"{word} is outside {least}..{2**31 - 1}")
        return int(word)

    return convert


_any_integer = _integer(-(2**31))

# The options that take a value, with the attribute that it goes to.
_VALUE_OPTIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "-s": ("solver_type", lambda word: solver_names(int(word))),
    "-c": ("C", float),
    "-p": ("p", float),
    "-n": ("nu", float),
    "-e": ("eps", float),
    "-B": ("bias", float),
    "-v": ("nr_fold", _any_integer),
    "-m": ("nr_thread", _integer(0)),
    "--threads": ("nr_thread", _integer(0)),
    "--l1-ratio": ("l1_ratio", float),
    "--device": ("device", str),
    "--max-iter": ("max_iter", _integer(1)),
    "--seed": ("seed", _integer(0)),
}


def multinomial_form(solver: int) -> softmax_names:
    has_l1 = solver == solver_names.L1R_LR
    return softmax_names.L1R_MULTINOMIAL_LR if has_l1 else softmax_names.L2R_MULTINOMIAL_LR


class parameter(Structure):
    """Training options, as in "-s 0 -c 4 -q"."""

    _fields_ = [
        ("solver_type", c_int),
        ("eps", c_double),
        ("C", c_double),
        ("nr_weight", c_int),
        ("weight_label", POINTER(c_int)),
        ("weight", POINTER(c_double)),
        ("p", c_double),
        ("nu", c_double),
        ("init_sol", POINTER(c_double)),
        ("regularize_bias", c_int),
        ("w_recalc", c_bool),
    ]
    _names: ClassVar = [field[0] for field in _fields_]

    def __init__(self, options: Options | None = None) -> None:
        self.parse_options("" if options is None else options)

    def __str__(self) -> str:
        return "\n".join(f" {name}: {getattr(self, name)}" for name in [*self._names, *vars(self)]).strip()

    def set_to_default_values(self) -> None:
        self.solver_type: int = solver_names.L2R_L2LOSS_SVC_DUAL
        self.eps = float("inf")  # Stands for the solver's default.
        self.C, self.p, self.nu = 1.0, 0.1, 0.5
        self._set_class_weights([], [])
        self.init_sol: Any = None
        self.regularize_bias, self.w_recalc = 1, False
        self.bias: float = -1
        self.flag_cross_validation = False
        self.flag_C_specified = False
        self.flag_p_specified = False
        self.flag_solver_specified = False
        self.flag_find_parameters = False
        self.nr_fold = 0
        self.print_func: Any = PRINT_STRING_FUN()  # NULL means stdout.
        self.l1_ratio = 1.0
        self.nr_thread = 0
        self.device: str | None = None
        self.max_iter = 0
        self.seed = 1

    def parse_options(self, options: Options) -> None:
        """Starts again from the defaults."""
        if not isinstance(options, str | list):
            raise TypeError(f"the options should be a list or a str, not {type(options).__name__}")
        self.set_to_default_values()
        given = self._take(options.split() if isinstance(options, str) else options)

        self.flag_cross_validation = "-v" in given
        self.flag_C_specified = "-c" in given
        self.flag_p_specified = "-p" in given
        self.flag_solver_specified = "-s" in given
        self.flag_find_parameters = "-C" in given
        if "--multinomial" in given:
            if self.flag_solver_specified and self.solver_type not in (0, 6):
                raise ValueError("Wrong options: --multinomial needs -s 0 or 6")
            self.solver_type, self.flag_solver_specified = multinomial_form(self.solver_type), True
        if "--l1-ratio" in given and self.solver_type not in (5, 6, softmax_names.L1R_MULTINOMIAL_LR):
            raise ValueError("Wrong options: --l1-ratio needs -s 5 or 6")
        if self.flag_cross_validation and self.nr_fold < 2:
            raise ValueError("n-fold cross validation: n must >= 2")
        if self.flag_find_parameters:
            self._prepare_search()
        if self.eps == float("inf"):
            self.eps = _DEFAULT_TOLERANCES.get(self.solver_type, 0.1)

    def _take(self, words: Sequence[Any]) -> set[str]:
        """Returns the options that were given."""
        given, labels, weights = set(), [], []
        remaining = iter(words)

        def value_of(option: str, convert: Callable[[Any], Any], word: Any) -> Any:
            if word is None:
                raise ValueError(f"Wrong options: {option} needs a value")
            try:
                return convert(word)
            except (TypeError, ValueError) as error:
                raise ValueError(f"Wrong options: {option}: {error}") from None

        for option in map(str, remaining):
            given.add(option)
            if option in _VALUE_OPTIONS:
                name, convert = _VALUE_OPTIONS[option]
                setattr(self, name, value_of(option, convert, next(remaining, None)))
            elif option.startswith("-w"):
                labels.append(value_of(option, _any_integer, option[2:]))
                weights.append(value_of(option, float, next(remaining, None)))
            elif option == "-q":
                self.print_func = ctypes_print_null
            elif option == "-R":
                self.regularize_bias = 0
            elif option not in ("-C", "--multinomial"):
                raise ValueError(f"Wrong options: {option} is unknown")
        self._set_class_weights(labels, weights)
        return given

    def _set_class_weights(self, labels: Sequence[int], weights: Sequence[float]) -> None:
        self.nr_weight = len(labels)
        self.weight_label: Any = (c_int * len(labels))(*labels)
        self.weight: Any = (c_double * len(weights))(*weights)

    def _prepare_search(self) -> None:
        if not self.flag_cross_validation:
            self.nr_fold = 5
        if not self.flag_solver_specified:
            self.solver_type, self.flag_solver_specified = solver_names.L2R_L2LOSS_SVC, True
        if self.solver_type not in (0, 2, 5, 6, 11, *softmax_names):
            raise ValueError("Warm-start parameter search only available for -s 0, 2, 5, 6 and 11")
