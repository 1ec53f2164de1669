import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from scipy.io import wavfile

import deeplearn as dl

NOISE = np.random.default_rng(0).normal(size=(3, 900))
TONE = 0.5 * np.sin(2 * np.pi * 200 * np.arange(4000) / 8000)


@given(st.integers(2, 300), st.floats(0, 0.9), st.integers(0, 9))
def test_spectrogram_agrees_with_scipys(length, overlap, extra):
    options = {"noverlap": int(overlap * length), "nfft": length + extra, "fs": 50}
    f, t, power = signal.spectrogram(NOISE, window=np.hamming(length), detrend=False, **options)
    for found, expected in zip(dl.spectrogram(NOISE, length, power=True, **options), (power, f, t), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_spectrogram_has_eight_unscaled_segments_by_default():
    S, f, _ = dl.spectrogram(NOISE[0][:, None])
    assert S.shape == (129, 8) and f[-1] == 0.5
    np.testing.assert_allclose(S[:, 1], np.fft.rfft(NOISE[0, 100:300] * np.hamming(200), 256))


@pytest.mark.parametrize("wavelet", ["morse", "amor"])
@given(st.integers(3, 40))
def test_a_unit_sine_has_magnitude_one_in_its_own_row(wavelet, row):
    _, f = dl.cwt(np.zeros(2000), 100, wavelet=wavelet)
    W, _ = dl.cwt(np.sin(2 * np.pi * f[row] * np.arange(2000) / 100), 100, wavelet=wavelet)
    assert abs(W[:, 1000]).argmax() == row and f[row] / f[row + 10] == pytest.approx(2)
    np.testing.assert_allclose(abs(W[row, 500:1500]), 1, atol=1e-3)


def test_cwt_places_a_click_and_takes_rows_of_signals():
    x = np.zeros((2, 301), np.float32)
    x[0, 100] = x[1, 207] = 1
    W, _ = dl.cwt(x)
    assert W.dtype == np.complex64 and abs(W[:, 5]).argmax(axis=1).tolist() == [100, 207]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dl.spectrogram(NOISE.T, 64), "last axis"),
        (lambda: dl.spectrogram(NOISE, 64, 64), "noverlap"),
        (lambda: dl.spectrogram(NOISE, 64, nfft=32), "nfft"),
        (lambda: dl.spectrogram(NOISE, 64, nfft=10**9), "limit"),
        (lambda: dl.spectrogram([1, np.nan, 2]), "finite"),
        (lambda: dl.cwt(NOISE.T), "last axis"),
        (lambda: dl.cwt(NOISE, voices=10**7), "limit"),
    ],
)
def test_bad_signals_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "samples",
    [
        (TONE * 128 + 128).round().astype(np.uint8),
        (TONE * 2**15).astype(np.int16),
        (TONE * 2**31).astype(np.int32),
        TONE.astype(np.float32),
        np.stack([1.5 * TONE, 0.5 * TONE], axis=1),
    ],
    ids=["8 bits", "16 bits", "32 bits", "floats", "stereo"],
)
def test_every_kind_of_wav_gives_the_same_sound(samples, tmp_path):
    wavfile.write(tmp_path / "a.wav", 8000, samples)
    x, rate = dl.read_wav(tmp_path / "a.wav")
    assert rate == 8000 and x.dtype == np.float32
    np.testing.assert_allclose(x, TONE, atol=0.004)


def test_24_bits_and_an_editors_notes_are_read(tmp_path):
    data = (TONE * 2**31).astype("<i4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()
    chunks = [(b"fmt ", struct.pack("<HHIIHH", 1, 1, 8000, 24000, 3, 24)), (b"bext", b"note"), (b"data", data)]
    body = b"WAVE" + b"".join(name + struct.pack("<I", len(chunk)) + chunk for name, chunk in chunks)
    (tmp_path / "a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    np.testing.assert_allclose(dl.read_wav(tmp_path / "a.wav")[0], TONE, atol=1e-6)


@pytest.mark.parametrize("kept", [0, 3, 12, 20, 36, 44, 1000])
def test_a_cut_off_file_is_named(kept, tmp_path):
    wavfile.write(path := tmp_path / "half.wav", 8000, (TONE * 2**15).astype(np.int16))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"half\.wav cannot be read"):
        dl.read_wav(path)


def test_a_folder_is_labelled_resampled_and_centred(tmp_path):
    for name, rate, samples in [("no/a.wav", 8000, TONE), ("no/b.WAV", 4000, TONE[::2]), ("yes/c.wav", 8000, TONE[:8])]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        wavfile.write(tmp_path / name, rate, samples)
    for name in ("no/._a.wav", "no/notes.txt"):
        (tmp_path / name).write_text("not a recording")
    sounds = dl.SoundFolder(tmp_path)
    assert sounds.labels.tolist() == ["no", "no", "yes"] and [len(sound) for sound in sounds] == [4000, 4000, 8]
    rows = sounds.read_all(length=20)
    np.testing.assert_allclose(rows, [TONE[1990:2010], TONE[1990:2010], np.pad(TONE[:8], 6)], atol=2e-3)
    assert sounds.read_all().shape == (3, 4000)

    (tmp_path / "yes/d.mp3").write_bytes(b"ID3" + bytes(100))
    with pytest.raises(ValueError, match=r"d\.mp3 cannot be read.* WAV"):
        dl.SoundFolder(tmp_path).read_all()
