"""MP4, WebM and the other containers that PyAV decodes."""

import gzip
import shutil
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from asrbridge.core.corpus import Corpus, Recording
from asrbridge.core.errors import InputError
from asrbridge.formats.audio.pipes import parse_pipe_command
from asrbridge.formats.audio.reader import audio_duration, read_audio, read_audio_info
from asrbridge.recipes.dereverb import audio_files

RATE = 48_000
SECONDS = 4.01
_TIME = np.arange(round(SECONDS * RATE)) / RATE
CHIRPS = 8000 * np.sin(2 * np.pi * np.outer([200, 500], _TIME + _TIME**2 / 4)).astype(np.float32)


def write_container(path, codec, *, track_count=1, has_video=False, gap=(0, 0), **options):
    """Encode `CHIRPS`. `gap` is a time, and the seconds to add to the timestamps from there on."""
    with av.open(str(path), "w", options=options) as container:
        tracks = [container.add_stream(codec, RATE, layout="stereo") for _ in range(track_count)]
        if has_video:
            video = container.add_stream("mpeg4", 2, width=16, height=16)
            for _ in range(10):
                container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")))
            container.mux(video.encode())
        for track in tracks:
            frame = av.AudioFrame.from_ndarray(CHIRPS / 32768, "fltp", "stereo")
            frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
            for packet in track.encode(frame) + track.encode():
                if max(packet.pts, 0) * packet.time_base >= gap[0]:
                    packet.dts = packet.pts = packet.pts + round(gap[1] / packet.time_base)
                container.mux(packet)
    return path


def read_channel(path, channel, start=None, end=None):
    return read_audio(Recording("", path, channel=channel), RATE, start, end)


def assert_close(samples, expected):
    """A shift of one sample gives an error of over 5% in the second channel."""
    assert len(samples) == len(expected)
    assert np.std(samples - expected) < 0.04 * np.std(expected)


@pytest.mark.parametrize(
    ("name", "codec", "has_video"),
    [
        ("a.m4a", "aac", False),
        ("a.m4a", "alac", False),
        ("a.mp4", "aac", True),
        ("a.webm", "libopus", False),
        ("a.mkv", "flac", True),
    ],
)
def test_length_channels_and_regions_match_source(tmp_path, name, codec, has_video):
    path = write_container(tmp_path / name, codec, has_video=has_video)
    info = read_audio_info(path)
    assert (info.rate, info.channels) == (RATE, 2)
    assert info.duration == pytest.approx(SECONDS, abs=0.001)
    assert_close(read_channel(path, 0)[: 4 * RATE], CHIRPS[0, : 4 * RATE])
    for start in (0.25, 1.75, 3.5):
        expected = CHIRPS[1, round(start * RATE) :][: RATE // 2]
        assert_close(read_channel(path, 1, start, start + 0.5), expected)


@pytest.mark.parametrize("gap_time", [0, 2])
def test_late_audio_and_gaps_keep_player_clock(tmp_path, gap_time):
    path = write_container(tmp_path / "a.mkv", "flac", has_video=True, gap=(gap_time, 0.48))
    assert audio_duration(path) == pytest.approx(SECONDS + 0.48, abs=0.001)
    assert not read_channel(path, 0, gap_time + 0.15, gap_time + 0.45).any()
    assert_close(read_channel(path, 0)[round(3.48 * RATE) :][:RATE], CHIRPS[0, 3 * RATE : 4 * RATE])


def test_live_webm_joined_and_compressed_files_are_read_whole(tmp_path):
    live = write_container(tmp_path / "a.webm", "libopus", live="1").read_bytes()
    mp4 = write_container(tmp_path / "a.m4a", "alac").read_bytes()
    (tmp_path / "joined.gz").write_bytes(gzip.compress(mp4 + mp4 + live + live, 1))
    assert audio_duration(tmp_path / "joined.gz") == pytest.approx(4 * SECONDS, abs=0.004)


@pytest.mark.parametrize(
    ("name", "options"), [("a.m4a", {}), ("a.m4a", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_truncated_file_is_an_error(tmp_path, name, options):
    path = write_container(tmp_path / name, "alac", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="is cut short: it has"):
        audio_duration(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track_count": 0}, "has no audio track"),
        ({"track_count": 2}, "has 2 audio tracks"),
        ({"gap": (2, 1e6)}, "too large for its size"),
    ],
)
def test_unusable_tracks_are_an_error(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        audio_duration(write_container(tmp_path / "a.mkv", "flac", has_video=True, **options))


def test_name_is_not_a_url_and_content_is_not_a_playlist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_container(tmp_path / "a.m4a", "alac")
    shutil.copy("a.m4a", "concat:b.m4a|c.m4a")
    assert audio_duration("concat:b.m4a|c.m4a") == pytest.approx(SECONDS)
    Path("list.m4a").write_text("ffconcat version 1.0\nfile a.m4a\n")
    with pytest.raises(InputError, match="is not WAV"):
        audio_duration("list.m4a")


def test_wav_scp_entry_decodes_selected_channel(cli, program, tmp_path):
    path = write_container(tmp_path / "call.m4a", "alac")
    (tmp_path / "in.stm").write_text("call B ann 0.5 1.5 hello\n")
    cli("convert", tmp_path / "in.stm", tmp_path / "data", "--to", "kaldi-data")
    command = (tmp_path / "data/wav.scp").read_text().split(maxsplit=1)[1].strip("| \n")
    excerpt = parse_pipe_command(command)
    assert (excerpt.path, excerpt.channel) == (path, 1)
    program("ffmpeg", "-version")
    program("sh", "-c", f"{command} > out.wav", cwd=tmp_path)
    assert_close(soundfile.read(tmp_path / "out.wav", dtype="int16")[0], CHIRPS[1])


def test_processed_container_audio_is_written_as_wav(tmp_path):
    recording = Recording("a", write_container(tmp_path / "a.m4a", "alac"))
    (path,) = audio_files.get_output_paths(Corpus({"a": recording}, ()), tmp_path).values()
    source = audio_files.AudioSource(recording, "", None, None, None, False)
    audio_files.write_in_source_format(source, [CHIRPS.T], path, 2)
    assert (path.name, soundfile.info(path).format) == ("a.wav", "WAV")
