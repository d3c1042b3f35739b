"""Videos as people really have them. The right results are what the ffmpeg program decodes."""

import shutil
import socketserver
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from video_helpers import BLUE, CASES, RED, TINY_BACKBONE, av, changes, features_of, red_then_blue, write_clip

from ontal_bench import UserError, extract
from ontal_bench.video.frames import sampled_frames


def images_of(path, rate_hz=4, warn=pytest.fail):
    return np.array([image for image, steps in sampled_frames(path, rate_hz, 8, warn) for _ in range(steps)])


def steps_and_changes(path, **settings):
    colors = images_of(path, **settings).mean(axis=(1, 2))
    return len(colors), changes(colors, threshold=60)


@pytest.mark.parametrize(
    ("case", "videos", "steps", "changes_at"),
    [
        ("video-timestamps-restart", 1, 32, [12, 20]),
        ("video-picture-starts-late", 1, 24, [16]),
        ("video-title-not-utf8", 2, 16, [8]),
        ("video-damaged-frame", 1, 24, [16]),
        ("video-suffixes", 9, 8, [4]),
    ],
)
def test_times_follow_a_players_clock(cli, case, videos, steps, changes_at):
    outcome = cli("extract", CASES / case, "--out", "data", "--backbone", TINY_BACKBONE, "--json")
    assert len(outcome.json["extracted"]) == videos
    for name in outcome.json["extracted"]:
        assert len(features_of(name)) == steps
        assert changes(features_of(name)) == changes_at
    if case == "video-damaged-frame":
        assert "damaged.mp4 has 1 damaged frame" in outcome.err
    else:
        assert not outcome.json["warnings"]


def test_a_mirrored_video_is_seen_as_a_player_shows_it():
    extract([CASES / "video-mirrored"], "data", backbone=TINY_BACKBONE)
    np.testing.assert_allclose(features_of("mirrored"), features_of("as-shown"), atol=0.001)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).swapaxes(0, 1)),
    ],
)
def test_every_turn_and_flip(matrix, shown):
    upright = CASES / "video-mirrored" / "as-shown.mp4"
    content = bytearray(upright.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    Path("turned.mp4").write_bytes(content)
    np.testing.assert_array_equal(images_of(Path("turned.mp4"))[0], shown(images_of(upright)[0]))


def test_each_step_gets_the_last_frame_before_its_end_at_a_variable_rate():
    times_s = [0, 0.1, 0.4, 0.5, 0.6, 2.2, 2.3, 2.4, 2.5]
    clip = write_clip("clip.mkv", times_s, lambda time_s: 25 * times_s.index(time_s))
    shown = [times_s[round(image.mean() / 25)] for image in images_of(clip, rate_hz=2)]
    assert shown == [0.4, 0.6, 0.6, 0.6, 2.4]


@pytest.mark.parametrize("second_start_s", [0, 3600, 9000])
def test_joined_recordings_follow_each_other_wherever_their_stamps_start(second_start_s):
    first = write_clip("first.ts", 5000 + np.arange(20) / 10, lambda _: RED, codec="libx264")
    second = write_clip("second.ts", second_start_s + np.arange(30) / 10, lambda _: BLUE, codec="libx264")
    Path("joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert steps_and_changes(Path("joined.ts")) == (20, [8])


def test_joined_recordings_may_number_their_tracks_apart():
    first = write_clip("first.ts", np.arange(20) / 10, lambda _: RED, codec="libx264")
    with av.open(red_then_blue("blue.ts", seconds=3, change_s=0, codec="libx264")) as source:
        packets = [packet for packet in source.demux() if packet.size]
        with av.open("second.ts", "w", options={"mpegts_start_pid": "400"}) as second:
            track = second.add_stream_from_template(source.streams.video[0])
            for packet in packets:
                packet.stream = track
                second.mux(packet)
    Path("joined.ts").write_bytes(first.read_bytes() + Path("second.ts").read_bytes())
    assert steps_and_changes(Path("joined.ts")) == (20, [8])


@pytest.mark.parametrize(("name", "sound_s"), [("still.mkv", 0), ("still.ts", 14)])
def test_a_long_still_picture_keeps_its_length(name, sound_s):
    times_s = [0, 0.1, 0.2, *(13 + np.arange(11) / 10)]
    clip = write_clip(name, times_s, lambda s: RED if s < 13 else BLUE, sound_s=sound_s)
    assert steps_and_changes(clip) == (56, [52])


def test_an_avi_with_reordered_frames_never_shows_one_early():
    times_s = np.arange(30) / 10
    clip = write_clip("clip.avi", times_s, lambda s: 80 * s, codec="libx264", codec_options={"bf": "3"})
    shown = np.round(images_of(clip, rate_hz=10).mean(axis=(1, 2, 3)) / 8)
    lateness = np.arange(len(shown)) - shown
    assert len(set(lateness[5:-3])) == 1
    assert 0 <= lateness.min() <= lateness.max() <= 2


def with_packet_changed(path, index, change):
    changed = path.with_stem("changed")
    with av.open(path) as source, av.open(changed, "w") as copy:
        track = copy.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        change(packets[index])
        for packet in packets:
            packet.stream = track
            copy.mux(packet)
    return changed


@pytest.mark.parametrize("index", [0, 7, 38, 39])
def test_a_damaged_frame_anywhere_costs_only_itself(index):
    clip = write_clip("clip.mp4", np.arange(40) / 10, lambda s: 60 * s, codec="libx264", codec_options={"g": "1"})
    damaged = with_packet_changed(clip, index, lambda packet: packet.update(b"\xff" * packet.size))
    warnings = []
    images = images_of(damaged, rate_hz=10, warn=warnings.append)
    differs = (images != images_of(clip, rate_hz=10)).any(axis=(1, 2, 3))
    assert np.flatnonzero(differs).tolist() == [index]
    assert len(warnings) == 1


def test_a_damaged_time_stamp_does_not_move_the_clock():
    def postpone(packet):
        packet.pts += round(20 / packet.time_base)

    assert steps_and_changes(with_packet_changed(red_then_blue("clip.mkv"), 7, postpone)) == (16, [8])


def test_sound_may_outlast_the_picture_but_a_cut_file_is_refused():
    assert steps_and_changes(red_then_blue("long-sound.mkv", sound_s=8)) == (16, [8])
    whole = red_then_blue("whole.mkv", seconds=8, sound_s=8).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=r"cut\.mkv stops at"):
        images_of(Path("cut.mkv"))


def test_files_that_are_skipped_are_named(cli):
    clip = red_then_blue("videos/a.mp4")
    shutil.copy(clip, "videos/b.recording")
    for _ in range(2):  # the second time, the features lie among the videos
        outcome = cli("extract", "videos", "--out", "videos/data", "--backbone", TINY_BACKBONE, "--json")
        assert outcome.json["skipped"] == [str(Path("videos/b.recording"))]
        assert "b.recording" in outcome.err


def test_a_playlist_cannot_make_the_decoder_open_an_address():
    callers = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda _, caller, __: callers.append(caller)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_address[1]}/part.ts"
        Path("a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{address}\n#EXT-X-ENDLIST\n")
        Path("b.mp4").write_text(f"ffconcat version 1.0\nfile '{address}'\n")
        outcome = extract(["a.m3u8", "b.mp4"], "data", backbone=TINY_BACKBONE)
        server.shutdown()
    assert list(outcome["failed"]) == ["a", "b"]
    assert not callers
