"""Single-precision pieces that LLVM can vectorise, which libm's exp and NumPy's generators are not."""

import numpy as np

from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.compiling import inlined

f32, u32 = np.float32, np.uint32
LANES = 128


def lane_generators(rng: Rng) -> Array:
    """Flat states of LANES xoshiro128+ generators (Blackman & Vigna, 2021), word by word."""
    return rng.integers(1, 2**32, size=4 * LANES, dtype=np.uint32)


@inlined
def next_bits(words: Array, lane: int) -> np.uint32:
    a, b, c, d = words[lane], words[LANES + lane], words[2 * LANES + lane], words[3 * LANES + lane]
    result = u32(a + d)
    c, d = u32(c ^ a), u32(d ^ b)
    words[lane] = a ^ d
    words[LANES + lane] = b ^ c
    words[2 * LANES + lane] = c ^ u32(b << u32(9))
    words[3 * LANES + lane] = u32(d << u32(11)) | u32(d >> u32(21))
    return result


@inlined
def next_uniform(words: Array, lane: int) -> np.float32:
    """The midpoint of one of 2^23 equal parts of (0, 1)."""
    return (f32(np.int32(next_bits(words, lane) >> u32(9))) + f32(0.5)) * f32(2.0**-23)


@inlined
def fast_exp(x: np.float32) -> np.float32:
    """exp(x) for |x| <= 20 within a relative 2e-6. Arguments are clamped to [-60, 60]."""
    scaled = min(max(x, f32(-60)), f32(60)) * f32(1.4426950408889634)
    power = np.floor(scaled + f32(0.5))
    r = (scaled - power) * f32(0.6931471805599453)
    series = f32(1 / 120) + r * f32(1 / 720)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * series)
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))
    return series * np.int32((np.int32(power) + np.int32(127)) << np.int32(23)).view(np.float32)
