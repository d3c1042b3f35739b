"""Tiny random models of several architectures as backbones, and when `extract` may reuse their features."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from video_helpers import BLUE, RED, TINY_BACKBONE, changes, features_of, red_then_blue, transformers, write_clip

from ontal_bench import UserError, extract
from ontal_bench.video.extraction import load_backbone
from ontal_bench.video.frames import sampled_clips, sampled_frames
from ontal_bench.video.sources import file_source

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = {**LAYERS, "image_size": 32, "patch_size": 16}
TOWERS = {"vision_config": VISION, "text_config": {**LAYERS, "vocab_size": 8}}
FRAME_MIXER = {"mit_hidden_size": 16, "mit_intermediate_size": 16, "mit_num_attention_heads": 2}
IMAGE_MODELS = {"clip": TOWERS, "siglip": TOWERS, "vit_mae": VISION}
VIDEO_MODELS = {
    "videomae": {**VISION, "num_frames": 8},
    "timesformer": {**VISION, "num_frames": 8},
    "vivit": {**LAYERS, "image_size": 32, "num_frames": 8},
    "vjepa2": {
        **LAYERS,
        "hidden_size": 24,
        "crop_size": 32,
        "frames_per_clip": 8,
        "pred_hidden_size": 24,
        "pred_num_hidden_layers": 1,
    },
    "xclip": {
        **TOWERS,
        "vision_config": {**VISION, **FRAME_MIXER, "num_frames": 8},
        "projection_dim": 16,
        "prompt_layers": 1,
    },
}


def save_model(architecture, settings):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(architecture, **settings))
    for weight in model.parameters():  # some start at zero, which would hide what they do
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(architecture)
    processor = "video_preprocessor_config.json" if architecture == "vjepa2" else "preprocessor_config.json"
    shutil.copy(Path(TINY_BACKBONE, "preprocessor_config.json"), Path(architecture, processor))
    return architecture


def edit_json(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "edited", metadata={"format": "pt"})
    (folder / "edited").replace(folder / "model.safetensors")


@pytest.fixture
def backbone():
    return Path(shutil.copytree(TINY_BACKBONE, "backbone"))


@pytest.mark.parametrize("architecture", IMAGE_MODELS)
def test_an_image_model_gives_equal_frames_equal_features(architecture):
    extract([red_then_blue("clip.mp4")], "data", backbone=save_model(architecture, IMAGE_MODELS[architecture]))
    assert len(features_of("clip")) == 16
    assert changes(features_of("clip")) == [8]


def test_the_fast_resnet_equals_the_plain_one(backbone):
    def train_batch_norms(weights):
        for name, weight in weights.items():
            if "normalization" in name and weight.is_floating_point():
                weight.uniform_(0.5, 1.5)

    torch.manual_seed(0)
    edit_weights(backbone, train_batch_norms)
    clip = red_then_blue("clip.mp4")
    extract([clip], "data", backbone=str(backbone))
    images = np.array([image for image, _ in sampled_frames(clip, 4, 224)])
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
    plain = transformers.AutoModel.from_pretrained(backbone)(pixels).last_hidden_state.mean((2, 3))
    np.testing.assert_allclose(features_of("clip"), plain.detach(), atol=1e-4)


def test_vit_mae_sees_every_patch():
    model = load_backbone(save_model("vit_mae", VISION), torch.device("cpu"))
    [clip, *_] = model.clips(file_source(red_then_blue("clip.mp4")), 4)
    marked = clip.images[0].copy()
    marked[16:, 16:] = BLUE
    features = model.encode([clip, clip._replace(images=(marked,))])
    assert changes(features) == [1]


@pytest.mark.parametrize("architecture", VIDEO_MODELS)
def test_a_video_models_clip_ends_at_the_present(architecture):
    name = save_model(architecture, VIDEO_MODELS[architecture])
    # The first change is in the last frame of step 7, and the second in the first frame of step 8.
    clips = [red_then_blue("a.mkv", change_s=1.9), red_then_blue("b.mkv", change_s=2)]
    extract(clips, "data", backbone=name)
    assert len(features_of("a")) == 16
    assert changes(features_of("a"), threshold=0.01) == [7, 8, 9, 10, 11]
    assert changes(features_of("b"), threshold=0.01) == [8, 9, 10, 11]
    assert json.loads(Path("data/clock.json").read_text()).get("clip_steps", 1) == 1

    one_by_one = load_backbone(name, torch.device("cpu")).features(file_source(clips[0]), 4)
    np.testing.assert_allclose(np.concatenate(list(one_by_one)), features_of("a"), atol=1e-5)


@pytest.mark.parametrize("rate_hz", [0.7, 4, 25])
def test_clips_end_with_their_steps_frame_at_any_rate(rate_hz):
    times_s = [0, 0.1, 0.4, 0.5, 0.6, 4.2, 4.3, 4.4, 5.5, 5.6]
    path = write_clip("clip.mkv", times_s, lambda time_s: 25 * times_s.index(time_s))
    clips = sampled_clips(file_source(path), rate_hz, 8, clip_frames=4, warn=pytest.fail)
    shades = np.array([[image.mean() for image in clip.images] for clip in clips for _ in range(clip.steps)])
    newest = [image.mean() for image, steps in sampled_frames(path, rate_hz, 8) for _ in range(steps)]
    assert shades[:, -1].tolist() == newest
    assert (np.diff(shades, axis=1) >= 0).all()


def test_a_model_that_cannot_serve_gets_a_message(cli, backbone):
    def refusal(name):
        return cli("extract", "clip.mp4", "--out", "data", "--backbone", name)

    red_then_blue("clip.mp4")
    refusal(save_model("bert", {**LAYERS, "vocab_size": 8})).assert_refused("bert", "frames alone")
    refusal(save_model("vit", {**VISION, "num_channels": 1})).assert_refused("vit", "channel")
    edit_weights(backbone, lambda weights: weights.pop("embedder.embedder.convolution.weight"))
    refusal(backbone).assert_refused("lack the weights embedder")
    (backbone / "model.safetensors").write_bytes(b"cut short")
    refusal(backbone).assert_refused("Cannot use")
    (backbone / "preprocessor_config.json").unlink()
    refusal(backbone).assert_refused("no preprocessor_config.json")


def test_weights_that_the_features_do_not_need_may_be_missing():
    folder = Path(save_model("vit", VISION))
    edit_weights(folder, lambda weights: weights.pop("pooler.dense.weight"))
    assert extract([red_then_blue("clip.mp4")], "data", backbone=str(folder))["extracted"] == ["clip"]


def test_the_processors_scaling_is_followed(backbone):
    clip = red_then_blue("clip.mp4")
    extract([clip], "plain", backbone=str(backbone))
    edit_json(backbone / "preprocessor_config.json", rescale_factor=1 / 127.5, offset=True, do_normalize=False)
    extract([clip], "data", backbone=str(backbone))
    np.testing.assert_allclose(features_of("clip"), features_of("clip", "plain"), atol=1e-5)


def change_last_layer(folder):
    edit_weights(folder, lambda weights: weights["encoder.stages.1.layers.0.layer.1.convolution.weight"].mul_(2))


@pytest.mark.parametrize(
    "change",
    [
        change_last_layer,
        lambda folder: edit_json(folder / "config.json", hidden_act="gelu"),
        lambda folder: edit_json(folder / "preprocessor_config.json", image_mean=[0.4] * 3),
    ],
)
def test_features_of_a_changed_backbone_are_never_reused(backbone, change):
    clip = red_then_blue("clip.mp4")
    extract([clip], "data", backbone=str(backbone))
    change(backbone)
    with pytest.raises(UserError, match="another backbone"):
        extract([clip], "data", backbone=str(backbone))


def test_precisions_agree_roughly_and_never_mix(backbone):
    clip = red_then_blue("clip.mp4")
    extract([clip], "exact", backbone=str(backbone))
    extract([clip], "data", backbone=str(backbone), precision="bf16")
    error = abs(features_of("clip") - features_of("clip", "exact")).max()
    assert 0 < error < 0.02 * features_of("clip").max()
    with pytest.raises(UserError, match="--precision"):
        extract([clip], "data", backbone=str(backbone))


def test_a_moved_backbone_and_a_touched_video_change_nothing(backbone):
    clip = red_then_blue("clip.mp4")
    extract([clip], "data", backbone=str(backbone))
    os.utime(clip, (0, 0))
    assert extract([clip], "data", backbone=str(backbone.rename("moved")))["reused"] == ["clip"]


def test_a_video_replaced_under_the_same_size_and_date_is_extracted_again():
    def write(color):
        clip = write_clip("clip.avi", np.arange(10) / 10, lambda _: color, codec="rawvideo")
        os.utime(clip, (0, 0))
        return clip.stat().st_size

    size = write(RED)
    extract(["clip.avi"], "data", backbone=TINY_BACKBONE)
    red = features_of("clip")
    assert write(BLUE) == size
    extract(["clip.avi"], "data", backbone=TINY_BACKBONE)
    assert abs(features_of("clip") - red).max() > 0.05

    Path("clip.avi").write_text("not a video")
    assert list(extract(["clip.avi"], "data", backbone=TINY_BACKBONE)["failed"]) == ["clip"]
    assert [path.parent.name for path in Path("data").glob("*/clip.npy")] == ["outdated-features"]


@pytest.mark.parametrize("name", ["clip.npy", ".clip.json"])
def test_a_damaged_file_is_made_again(name):
    clip = red_then_blue("clip.mp4")
    extract([clip], "data", backbone=TINY_BACKBONE)
    whole = features_of("clip")
    damaged = Path("data/features") / name
    damaged.write_bytes(damaged.read_bytes()[:-8] + bytes(8))
    assert extract([clip], "data", backbone=TINY_BACKBONE)["extracted"] == ["clip"]
    np.testing.assert_array_equal(features_of("clip"), whole)


@pytest.mark.parametrize("origin", ["release 0.1.0", "other rules"])
def test_features_by_other_decoding_rules_are_all_extracted_again(origin):
    clips = [red_then_blue("a.mp4"), red_then_blue("b.mp4")]
    extract(clips, "data", backbone=TINY_BACKBONE)
    for clip in clips:
        receipt = Path(f"data/features/.{clip.stem}.json")
        if origin == "other rules":
            edit_json(receipt, recipe=json.loads(receipt.read_text())["recipe"] | {"decoding_rules": 0})
        else:
            receipt.write_text(json.dumps([clip.stat().st_size, clip.stat().st_mtime_ns]))
            first_layer = load_file(f"{TINY_BACKBONE}/model.safetensors")["embedder.embedder.convolution.weight"]
            old_hash = hashlib.sha256(first_layer.numpy().tobytes()).hexdigest()[:16]
            edit_json(Path("data/clock.json"), backbone={"name": TINY_BACKBONE, "weights_hash": old_hash})

    with pytest.raises(UserError, match="Give the videos of b too"):
        extract(clips[:1], "data", backbone=TINY_BACKBONE)
    assert extract(clips, "data", backbone=TINY_BACKBONE)["extracted"] == ["a", "b"]
    assert not Path("data/outdated-features").exists()
