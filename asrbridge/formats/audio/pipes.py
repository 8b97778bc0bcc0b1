"""Parse the common commands of a `wav.scp`, so that their audio is read without running them."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from asrbridge.formats.catalog.audio import is_pyav_file

_SHELL_SYNTAX = re.compile(r"[;&<>`$*?~\n]")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*"|\\.""")
_STAGE = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|[^|])+|(?<=\|)(?=\|)""")
"""`||` yields an empty stage, which the parser rejects."""
_HEADERLESS = re.compile(r"raw|pcm|[suf](8|16|24|32|w|b)|ul|al", re.IGNORECASE)
_FLAC_FLAGS = re.compile(r"-[cdsf]+|--(decode|stdout|silent|totally-silent|force)")
_SOX_FLAGS = re.compile(r"-[qDRGsL2]|-V\d?|--no-dither")
_SOX_VALUE_OPTIONS = re.compile(
    r"(-[trcbev]|--(?:type|rate|channels|bits|encoding|vol(?:ume)?))=?(.*)"
)
_FFMPEG_FLAGS = ("-nostdin", "-y", "-vn", "-hide_banner", "-nostats")
_FFMPEG_OPTIONS = {
    *("-i", "-f", "-v", "-loglevel", "-threads", "-ar", "-ac", "-af"),
    *("-acodec", "-c:a", "-ab", "-b:a"),
}
_DISCARDED_ERRORS = re.compile(r" 2> ?/dev/null(?=[ |]|$)")
_STANDARD_STREAM = "-"


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A time range of an audio file, with speed and volume factors."""

    path: Path
    channel: int | None = None
    start: float = 0.0
    end: float | None = None
    """Like `start`, in seconds from the start of the file."""
    speed: float = 1.0
    gain: float = 1.0
    rate: int | None = None
    """The rate that the command converts to."""

    @property
    def is_unmodified(self) -> bool:
        """Whether this is an entire file or channel at its original speed and volume."""
        return (self.start, self.end, self.speed, self.gain) == (0, None, 1, 1)


def parse_pipe_command(command: str) -> Excerpt | None:
    """Parse a pipeline of `cat`, `flac`, `sph2pipe`, `ffmpeg` and `sox`, or else return None.

    >>> parse_pipe_command("sph2pipe -f wav -p -c 2 call.sph |").channel
    1
    """
    command = _DISCARDED_ERRORS.sub("", command)
    if _SHELL_SYNTAX.search(_QUOTED.sub("", command)):
        return None
    excerpt = None
    try:
        for stage in _STAGE.findall(command.strip()):
            program, *arguments = shlex.split(stage)
            name = Path(program).name
            excerpt = (
                _parse_sox(arguments, excerpt)
                if name == "sox"
                else _parse_decoder(name, arguments, excerpt)
            )
    except ValueError, IndexError, KeyError, OverflowError:
        return None
    return excerpt if excerpt and 0.1 <= excerpt.speed <= 10 and excerpt.gain < 1e6 else None


def format_pipe_command(excerpt: Excerpt) -> str:
    """Return a command that writes `excerpt` as 16-bit WAV."""
    file, channel = shlex.quote(str(excerpt.path.absolute())), excerpt.channel
    effects = []
    if excerpt.start or excerpt.end is not None:
        end = "" if excerpt.end is None else f" ={excerpt.end:.7f}"
        effects.append(f"trim {excerpt.start:.7f}{end}")
    effects += [f"speed {excerpt.speed:.12g}"] * (excerpt.speed != 1)
    effects += [f"vol {excerpt.gain:.12g}"] * (excerpt.gain != 1)
    effects += [f"rate {excerpt.rate}"] * bool(excerpt.rate)
    output = "-t wav -b 16 -e signed-integer -"
    if not is_pyav_file(excerpt.path):
        remix = [] if channel is None else [f"remix {channel + 1}"]
        return " ".join(["sox", file, output, *remix, *effects])
    pan = "" if channel is None else f" -af 'pan=mono|c0=c{channel}'"
    decoder = f"ffmpeg -nostdin -v error -i {file}{pan} -f wav -"
    return " ".join([decoder, "| sox -t wav -", output, *effects]) if effects else decoder


def _parse_decoder(name: str, arguments: list[str], piped_input: Excerpt | None) -> Excerpt:
    if piped_input:
        raise ValueError(name)
    if name == "sph2pipe":
        return _parse_sph2pipe(arguments)
    if name == "ffmpeg":
        return _parse_ffmpeg(arguments)
    if name not in ("flac", "cat"):
        raise ValueError(name)
    (path,) = (a for a in arguments if name == "cat" or not _FLAC_FLAGS.fullmatch(a))
    return Excerpt(Path(path))


def _parse_ffmpeg(arguments: list[str]) -> Excerpt:
    *pairs, target = (argument for argument in arguments if argument not in _FFMPEG_FLAGS)
    options = dict(zip(pairs[::2], pairs[1::2], strict=True))
    is_supported = options.keys() <= _FFMPEG_OPTIONS and len(options) == len(pairs) / 2
    is_wav_output = options["-f"] == "wav" and target in (_STANDARD_STREAM, "pipe:", "pipe:1")
    if not is_supported or not is_wav_output or re.match(r"\w+:", options["-i"]):
        raise ValueError(target)
    channel = int(options["-af"].removeprefix("pan=mono|c0=c")) if "-af" in options else None
    if channel is not None and channel < 0:
        raise ValueError(channel)
    rate = (
        round(_parse_nonnegative(options["-ar"].replace("k", "e3"))) if "-ar" in options else None
    )
    return Excerpt(Path(options["-i"]), channel, rate=rate)


def _parse_sph2pipe(arguments: list[str]) -> Excerpt:
    options, paths = {}, []
    while arguments:
        argument = arguments.pop(0)
        if argument in ("-f", "-c", "-t"):
            options[argument] = arguments.pop(0)
        elif argument != "-p":
            paths.append(argument)
    (path,) = paths
    start, end = options.get("-t", ":").split(":")
    channel = {"1": 0, "2": 1}[options["-c"]] if "-c" in options else None
    return Excerpt(
        Path(path),
        channel,
        _parse_nonnegative(start or "0"),
        _parse_nonnegative(end) if end else None,
    )


def _parse_sox(arguments: list[str], piped_input: Excerpt | None) -> Excerpt:
    source, input_options = _parse_sox_file(arguments)
    target, output_options = _parse_sox_file(arguments)
    file_type = input_options.get("t", Path(source).suffix[1:])
    overrides_header = input_options.keys() - {"t", "v"} or _HEADERLESS.fullmatch(file_type)
    if (
        target != _STANDARD_STREAM
        or overrides_header
        or (source == _STANDARD_STREAM) != bool(piped_input)
    ):
        raise ValueError(source)
    excerpt = piped_input or Excerpt(Path(source))
    excerpt = replace(excerpt, gain=excerpt.gain * _parse_nonnegative(input_options.get("v", "1")))
    if "r" in output_options:
        arguments += ["rate", output_options["r"]]
    while arguments:
        excerpt = _parse_sox_effect(arguments, excerpt)
    return excerpt


def _parse_sox_file(arguments: list[str]) -> tuple[str, dict[str, str]]:
    """Pop a file name and its preceding options, keyed by first letter, from `arguments`."""
    options = {}
    while (argument := arguments.pop(0)).startswith("-") and argument != _STANDARD_STREAM:
        if match := _SOX_VALUE_OPTIONS.fullmatch(argument):
            options[match[1].lstrip("-")[0]] = match[2] or arguments.pop(0)
        elif not _SOX_FLAGS.fullmatch(argument):
            raise ValueError(argument)
    return argument, options


def _parse_sox_effect(arguments: list[str], excerpt: Excerpt) -> Excerpt:
    effect = arguments.pop(0)
    if effect == "dither":
        return excerpt
    while effect == "rate" and arguments[0].startswith("-"):
        del arguments[0]  # The quality of the resampler.
    match effect, arguments.pop(0):
        case ("channels", "1") | ("remix", "-"):
            return excerpt
        case "remix", channel if excerpt.channel is None and int(channel) > 0:
            return replace(excerpt, channel=int(channel) - 1)
        case "rate", rate:
            return replace(excerpt, rate=round(_parse_nonnegative(rate.replace("k", "e3"))))
        case "speed", factor:
            return replace(excerpt, speed=excerpt.speed * _parse_nonnegative(factor))
        case "vol", factor:
            return replace(excerpt, gain=excerpt.gain * _parse_nonnegative(factor))
        case "trim", offset if excerpt.end is None:
            start, end = excerpt.start + _parse_nonnegative(offset) * excerpt.speed, None
            if arguments and not arguments[0].isalpha():
                position = arguments.pop(0)
                origin = excerpt.start if position.startswith("=") else start
                end = origin + _parse_nonnegative(position.removeprefix("=")) * excerpt.speed
            return replace(excerpt, start=start, end=end)
    raise ValueError(f"unsupported sox effect {effect!r}")


def _parse_nonnegative(text: str) -> float:
    if not 0 <= float(text) < 1e9:
        raise ValueError(text)
    return float(text)
