import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfrl import TfrlError
from tfrl.augment.base import Views
from tfrl.augment.geometric import ColorCutout, Crop, Cutout, Flip, Rotate, Shift, Translate, Window
from tfrl.augment.photometric import ColorJitter, Grayscale, Intensity, Overlay, RandomConvolution
from tfrl.augment.states import AmplitudeScaling, GaussianNoise
from tfrl.rng import Rng

FRAME = np.random.default_rng(0).integers(1, 256, (12, 12, 3), dtype=np.uint8)
STACKS = tf.constant(np.tile(FRAME, (64, 1, 1, 3)))  # Equal samples, each of three equal frames.
VECTORS = tf.ones([64, 5])
FOR_IMAGES = [
    *(Shift(2), Crop(8), Translate(15), Window(6), Cutout(2, 5), ColorCutout(2, 5), Flip(0.5), Rotate(0.5)),
    *(Intensity(), Grayscale(0.5), RandomConvolution(), ColorJitter(), Overlay()),
    *(RandomConvolution(3, True), RandomConvolution(1, True)),
]


def drawn(augmentation, x=STACKS):
    return augmentation(x, Rng(1)).numpy()


def kinds(images):
    return {np.asarray(image)[..., :3].tobytes() for image in images}


@pytest.mark.parametrize("augmentation", [*FOR_IMAGES, AmplitudeScaling(), GaussianNoise()], ids=repr)
def test_compiles_draws_for_each_sample_and_acts_on_the_same_shape(augmentation):
    x = STACKS if augmentation.rank == 4 else VECTORS
    any_batch = [tf.TensorSpec([None, *x.shape[1:]], x.dtype)]
    compiled = tf.function(lambda x: augmentation(x, Rng(1)), input_signature=any_batch, jit_compile=True)
    for result in (compiled(x).numpy(), drawn(augmentation, x)):
        assert len(kinds(result)) > 1
        assert result.shape == augmentation.acting(x).shape
        if augmentation.rank == 4:
            np.testing.assert_allclose(result[..., :6], result[..., 3:], atol=1e-3)


@given(st.sampled_from(FOR_IMAGES), st.integers(1, 5), st.integers(8, 15), st.integers(1, 4), st.integers(0, 99))
def test_any_stack_keeps_its_frames_together_and_a_seed_repeats(augmentation, batch, side, frames, seed):
    x = tf.constant(np.tile(np.random.default_rng(seed).integers(0, 256, (batch, side, side, 3), np.uint8), frames))
    result = augmentation(x, Rng(seed)).numpy()
    assert result.shape == augmentation.acting(x).shape
    assert result.shape[::3] == (batch, 3 * frames)
    np.testing.assert_allclose(result, np.tile(result[..., :3], frames), atol=1e-3)
    np.testing.assert_array_equal(result, augmentation(x, Rng(seed)))


@given(st.integers(3, 9), st.integers(3, 9), st.integers(0, 2))
def test_shift_is_a_crop_of_the_edge_padded_image(height, width, pad):
    image = FRAME[:height, :width]
    padded, offsets = np.pad(image, [(pad, pad), (pad, pad), (0, 0)], "edge"), range(2 * pad + 1)
    crops = [padded[i : i + height, j : j + width] for i in offsets for j in offsets]
    assert kinds(drawn(Shift(pad), tf.constant(np.stack([image] * 400)))) == kinds(crops)


def test_crop_reaches_every_offset_and_acts_on_the_centre():
    assert kinds(drawn(Crop(10))) == kinds(FRAME[i : i + 10, j : j + 10] for i in range(3) for j in range(3))
    assert kinds(Crop(10).acting(STACKS)) == kinds([FRAME[1:11, 1:11]])


def test_translate_puts_the_whole_image_on_black():
    canvases = [np.pad(FRAME, [(i, 2 - i), (j, 2 - j), (0, 0)]) for i in range(3) for j in range(3)]
    assert kinds(drawn(Translate(14))) == kinds(canvases)
    assert kinds(Translate(14).acting(STACKS)) == kinds([canvases[4]])


def test_window_keeps_one_square():
    assert set((drawn(Window(6))[..., 0] > 0).sum((1, 2))) == {36}
    assert kinds(Window(6).acting(STACKS)) == kinds([np.pad(FRAME[3:9, 3:9], [(3, 3), (3, 3), (0, 0)])])


def test_cutouts_land_anywhere_and_the_colour_shows():
    hidden = drawn(Cutout(4, 5), tf.tile(STACKS, [8, 1, 1, 1]))[..., 0] == 0
    assert set(hidden.sum((1, 2))) == {16, 20, 25}
    assert hidden.any(0).all()
    boxes = [image[(image[..., :3] != FRAME).any(-1)] for image in drawn(ColorCutout(4, 5))]
    assert all(len(np.unique(box, axis=0)) == 1 for box in boxes)
    assert len({box[0].tobytes() for box in boxes}) == 64


def test_flip_and_rotate():
    assert kinds(drawn(Flip(0.5))) == kinds([FRAME, FRAME[:, ::-1]])
    assert kinds(drawn(Rotate(1.0))) == kinds(np.rot90(FRAME, turns) for turns in (1, 2, 3))


def test_grayscale_and_intensity():
    np.testing.assert_allclose(drawn(Grayscale(1.0))[0, ..., 4], FRAME @ [0.2989, 0.587, 0.114], rtol=1e-5)
    factors = drawn(Intensity(0.05)) / STACKS.numpy()
    assert np.ptp(factors, axis=(1, 2, 3)).max() < 1e-6
    assert 0.9 - 1e-6 <= factors.min() < factors.max() <= 1.1 + 1e-6


def test_random_convolution_is_a_convolution():
    kernel = Rng(1).normal([64, 3, 3, 3, 3])[7] * np.sqrt(1 / 27)
    expected = tf.nn.conv2d(FRAME[None].astype(np.float32), kernel, 1, "SAME")[0]
    np.testing.assert_allclose(drawn(RandomConvolution())[7, ..., :3], expected, atol=1e-2)


def test_the_squashed_convolution_repeats_the_edge_and_ends_in_a_sigmoid():
    padded = np.pad(FRAME / 255, [(1, 1), (1, 1), (0, 0)], "edge").astype(np.float32)
    expected = tf.sigmoid(tf.nn.conv2d(padded[None], Rng(1).normal([64, 3, 3, 3, 3])[7], 1, "VALID"))[0]
    np.testing.assert_allclose(drawn(RandomConvolution(squashed=True))[7, ..., :3], 255 * expected, atol=1e-2)


def test_an_overlay_adds_a_picture_whose_corners_run_together():
    added = drawn(Overlay(0.25, 2)) - 0.75 * STACKS.numpy()
    assert 0 <= added.min() < added.max() <= 255 / 4
    np.testing.assert_allclose(added, np.linspace(added[:, 0], added[:, -1], 12, axis=1), atol=1e-3)


def test_color_jitter_without_spread_changes_nothing():
    np.testing.assert_allclose(drawn(ColorJitter(0, 0, 0, 0)), STACKS, atol=1e-2)


def test_amplitude_scaling_has_one_factor_unless_asked():
    assert np.ptp(drawn(AmplitudeScaling(), VECTORS), axis=1).max() == 0
    assert np.ptp(drawn(AmplitudeScaling(per_dimension=True), VECTORS), axis=1).min() > 0


def test_a_chain_sends_each_entry_to_its_own_augmentations():
    views = Views([Crop(10), Intensity(), Translate(11), GaussianNoise()])
    observation = {"camera": STACKS, "joints": VECTORS}
    random, fixed = views.draw(observation, Rng(1)), views.acting(observation, Rng(1).split)
    assert random["camera"].shape == fixed["camera"].shape == (64, 11, 11, 9)
    assert (random["joints"] != VECTORS).numpy().any()
    assert (fixed["joints"] == VECTORS).numpy().all()


@pytest.mark.parametrize(("augmentation", "shared"), [(Translate(16), True), (Shift(2), False)])
def test_only_translate_shares_its_draw_with_the_next_observation(augmentation, shared):
    views, rng = Views([augmentation]), Rng(1)
    first, following, second = (views.draw(STACKS, rng, view) for view in ("0", "0", "1"))
    assert np.array_equal(first, following) == shared
    assert not np.array_equal(first, second)


def test_random_while_acting_is_a_switch():
    assert len(kinds(Views([Crop(8)], random_while_acting=True).acting(STACKS, Rng(1).split))) > 1


@pytest.mark.parametrize(("augmentation", "cause"), [(Crop(20), "does not fit"), (GaussianNoise(), "needs a vector")])
def test_an_augmentation_that_cannot_apply_says_why(augmentation, cause):
    with pytest.raises(TfrlError, match=cause):
        Views([augmentation]).draw(STACKS, Rng(1))
