"""Parse HTK's master macro files (HTK Book, "The HMM Definition Language")."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asrbridge.core.arrays import Floats, Ints
from asrbridge.formats.htk.mmf_syntax import END, Scanner
from asrbridge.formats.htk.parameter_kinds import BASE_KINDS

_IGNORED_OPTIONS = ("NULLD", "POISSOND", "GAMMAD", "RELD", "GEND", "DIAGC", "INVDIAGC")
_UNSUPPORTED = {
    **dict.fromkeys(("FULLC", "LLTC", "XFORMC", "INVCOVAR", "~i", "~c", "~x"), "full covariances"),
    **dict.fromkeys(("PARENTXFORM", "PROJSIZE", "PREQUAL", "~j", "~a"), "a built-in transform"),
    **dict.fromkeys(("DPROB", "DISCRETE"), "discrete distributions"),
    **dict.fromkeys(("~n", "~l", "BEGINANN", "TARGETSOURCE"), "a neural network"),
    "MSDINFO": "HTS's multi-space distributions",
}


class Mixture(NamedTuple):
    gaussians: Ints
    weights: Floats


class State(NamedTuple):
    mixtures: list[Mixture]
    """One mixture per stream."""
    exponents: tuple[float, ...]


class Hmm(NamedTuple):
    states: tuple[int, ...]
    matrix: int


@dataclass(slots=True)
class HmmSet:
    """The definitions in file order. State, Gaussian and matrix macros map to list indices."""

    kind: str = ""
    widths: tuple[int, ...] = ()
    input_transform: Floats | None = None
    means: list[Floats] = field(default_factory=list)
    variances: list[Floats] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    matrices: list[Floats] = field(default_factory=list)
    macros: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Keyed by macro type, such as `~h`, and then by name."""

    @property
    def hmms(self) -> dict[str, Hmm]:
        return self.macros.get("~h", {})


def read_hmm_set(paths: Iterable[Path], encoding: str = "utf-8") -> HmmSet:
    """Read `paths` in order into one set, as `-H macros -H hmmdefs` does."""
    hmm_set = HmmSet()
    for path in paths:
        _Parser(Scanner(path, encoding), hmm_set).read_file()
    return hmm_set


class _Parser:
    def __init__(self, scanner: Scanner, hmm_set: HmmSet) -> None:
        self._scanner, self._hmm_set = scanner, hmm_set
        self._definition_parsers: dict[str, Callable[[], Any]] = {
            "~h": self._parse_hmm,
            "~s": self._parse_state,
            "~m": self._parse_gaussian,
            "~t": self._parse_matrix,
            "~u": lambda: self._parse_vector("MEAN"),
            "~v": lambda: self._parse_vector("VARIANCE"),
            "~w": lambda: self._parse_vector("SWEIGHTS"),
            "~d": lambda: self._parse_vector("DURATION"),
        }

    def read_file(self) -> None:
        scanner = self._scanner
        while (token := self._peek_token()) != END:
            if token == "BEGINHMM":  # An HMM without a ~h macro is named after its file.
                self._hmm_set.macros.setdefault("~h", {})[scanner.path.name] = self._parse_hmm()
            elif scanner.read_token("~o", *self._definition_parsers, "~b", "~r") == "~o":
                self._parse_options()
            elif token in self._definition_parsers:
                name = scanner.read_name()
                self._hmm_set.macros.setdefault(token, {})[name] = self._definition_parsers[token]()
            else:
                scanner.skip_definition()  # Regression classes are only for HTK's adaptation.

    def _peek_token(self) -> str:
        token = self._scanner.peek_token()
        if feature := _UNSUPPORTED.get(token.partition("_")[0]):
            message = f"has {feature}; asrbridge requires Gaussians with diagonal covariances"
            raise self._scanner.make_error(message)
        return token

    def _parse_macro_or_definition(self, macro: str) -> Any:
        """Parse a reference to a macro of type `macro`, or an inline definition of that type."""
        if self._peek_token() != macro:
            return self._definition_parsers[macro]()
        self._scanner.read_token()
        return self._look_up_macros(macro, [self._scanner.read_name()])[0]

    def _look_up_macros(self, macro: str, names: list[str]) -> list[Any]:
        try:
            return list(map(self._hmm_set.macros.get(macro, {}).__getitem__, names))
        except KeyError as error:
            message = f"{macro} {error} is not defined; is a `macros` file missing?"
            raise self._scanner.make_error(message) from None

    def _parse_options(self) -> None:
        scanner = self._scanner
        while True:
            token = self._peek_token()
            if token.partition("_")[0] in BASE_KINDS:
                self._hmm_set.kind = scanner.read_token()
            elif token in _IGNORED_OPTIONS:
                scanner.read_token()
            elif scanner.accept_token("STREAMINFO"):
                self._hmm_set.widths = tuple(
                    scanner.read_size() for _ in range(scanner.read_size())
                )
            elif scanner.accept_token("VECSIZE"):
                size = scanner.read_size()
                self._hmm_set.widths = self._hmm_set.widths or (size,)
            elif scanner.accept_token("HMMSETID"):
                scanner.read_name()
            elif scanner.accept_token("INPUTXFORM"):
                self._hmm_set.input_transform = self._parse_input_transform()
            else:
                return

    def _parse_input_transform(self) -> Floats:
        """Parse an inline transform, which HTK applies after the deltas and limits to one block."""
        scanner = self._scanner
        self._peek_token()
        scanner.read_token("MMFIDMASK")
        scanner.read_name()
        scanner.read_token()  # The parameter kind, which must be the set's.
        self._peek_token()
        scanner.read_token("LINXFORM")
        for keyword, n_values in (("VECSIZE", 1), ("BLOCKINFO", 2), ("BLOCK", 1)):
            if scanner.accept_token("LOGDET"):
                scanner.read_floats(1)
            scanner.read_token(keyword)
            for _ in range(n_values):
                scanner.read_size(">i4")
        scanner.read_token("XFORM")
        shape = scanner.read_size(), scanner.read_size()
        return scanner.read_floats(shape[0] * shape[1]).reshape(shape)

    def _parse_hmm(self) -> Hmm:
        scanner = self._scanner
        scanner.read_token("BEGINHMM")
        self._parse_options()
        scanner.read_token("NUMSTATES")
        n_states = scanner.read_size()
        self._parse_options()
        states = {}
        while scanner.accept_token("STATE"):
            state_number = scanner.read_size()
            states[state_number] = self._parse_macro_or_definition("~s")
        matrix = self._parse_macro_or_definition("~t")
        self._skip_duration()
        scanner.read_token("ENDHMM")
        if (
            n_states < 3
            or sorted(states) != [*range(2, n_states)]
            or len(self._hmm_set.matrices[matrix]) != n_states
        ):
            raise scanner.make_error(
                f"this HMM's states and transitions do not fit <NUMSTATES> {n_states}"
            )
        return Hmm(tuple(states[state_number] for state_number in sorted(states)), matrix)

    def _parse_state(self) -> int:
        scanner, n_streams = self._scanner, len(self._hmm_set.widths) or 1
        has_mixture_counts = scanner.accept_token("NUMMIXES")
        sizes = [scanner.read_size() if has_mixture_counts else 1 for _ in range(n_streams)]
        has_stream_weights = self._peek_token() in ("SWEIGHTS", "~w")
        exponents = (
            tuple(self._parse_macro_or_definition("~w").tolist())
            if has_stream_weights
            else (1.0,) * n_streams
        )
        mixtures = {}
        for default_stream in range(n_streams):
            stream = scanner.read_size() - 1 if scanner.accept_token("STREAM") else default_stream
            mixtures[stream] = self._parse_mixture(sizes[stream % n_streams])
        if sorted(mixtures) != [*range(len(exponents))]:
            raise scanner.make_error(f"this state does not define each of {n_streams} streams once")
        self._skip_duration()
        self._hmm_set.states.append(State([mixtures[s] for s in range(n_streams)], exponents))
        return len(self._hmm_set.states) - 1

    def _parse_mixture(self, n_components: int) -> Mixture:
        """Parse a mixture. HTK omits negligible components, so the count is an upper bound."""
        scanner = self._scanner
        if scanner.accept_token("TMIX"):
            stem = scanner.read_name()
            gaussians = self._look_up_macros(
                "~m", [f"{stem}{index + 1}" for index in range(n_components)]
            )
            return Mixture(
                np.array(gaussians, np.int32), scanner.read_run_length_weights(n_components)
            )
        weights, names = scanner.read_shared_mixtures()
        gaussians = self._look_up_macros("~m", names)
        while scanner.accept_token("MIXTURE"):
            scanner.read_size()
            weights.append(scanner.read_floats(1)[0])
            gaussians.append(self._parse_macro_or_definition("~m"))
        if not gaussians:
            weights, gaussians = [1.0], [self._parse_macro_or_definition("~m")]
        return Mixture(np.array(gaussians, np.int32), np.array(weights, np.float32))

    def _parse_gaussian(self) -> int:
        if self._scanner.accept_token("RCLASS"):
            self._scanner.read_size()
        mean, variance = (
            self._parse_macro_or_definition("~u"),
            self._parse_macro_or_definition("~v"),
        )
        if len(mean) != len(variance) or len(mean) not in (self._hmm_set.widths or [len(mean)]):
            sizes = f"mean size {len(mean)} or variance size {len(variance)}"
            raise self._scanner.make_error(f"{sizes} does not match the feature dimension")
        if self._scanner.accept_token("GCONST"):
            self._scanner.read_floats(1)
        self._hmm_set.means.append(mean)
        self._hmm_set.variances.append(variance)
        return len(self._hmm_set.means) - 1

    def _parse_vector(self, keyword: str) -> Floats:
        self._scanner.read_token(keyword)
        return self._scanner.read_floats(self._scanner.read_size())

    def _parse_matrix(self) -> int:
        self._scanner.read_token("TRANSP")
        size = self._scanner.read_size()
        matrix = self._scanner.read_floats(size * size).reshape(size, size)
        is_bounded = size > 2 and 0 <= matrix.min() <= matrix[:-1].max() < 2
        if not (is_bounded and np.allclose(matrix[:-1].sum(axis=1), 1, atol=0.05)):
            raise self._scanner.make_error(
                "the transition probabilities of a state do not sum to 1"
            )
        self._hmm_set.matrices.append(matrix)
        return len(self._hmm_set.matrices) - 1

    def _skip_duration(self) -> None:
        """Skip duration parameters, which HTK's decoders also ignore."""
        if self._scanner.peek_token() in ("DURATION", "~d"):
            self._parse_macro_or_definition("~d")
