"""Seeded inputs for each kind of operand: its edge cases first, then a random mixture."""

import math
import random
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    def encode(self, number: float) -> int:
        """Truncates a zero or a normal number."""
        (bits,) = struct.unpack("<Q", struct.pack("<d", abs(number)))
        magnitude = max(bits - (1023 - self.bias << 52), 0) >> 52 - self.fraction_bits
        return int(magnitude | (number < 0) << self.bits - 1)

    def edges(self) -> list[int]:
        sign, unit = 1 << self.bits - 1, 1 << self.fraction_bits
        one, infinity = self.encode(1), sign - unit
        nans = [infinity | unit >> 1 | 2, sign | infinity | 1]
        small = [0, sign, 1, sign | unit - 1, unit]
        return [
            *small,
            one - 1,
            sign | one,
            infinity - 1,
            infinity,
            sign | infinity,
            *nans,
        ]

    def draw(self, source: random.Random) -> int:
        """Exponents gather at the limits of every type, and fractions at ties."""
        centre = source.choice([0, 0, 0, 0, 3, -7, 7, -15, 15, -24, 31, 63, -127, 127, -148, 2000])
        centre = source.choice([centre] * 9 + [-self.bias])
        exponent = min(max(self.bias + centre + source.randint(-2, 2), 0), 2 * self.bias)
        fraction = source.getrandbits(self.fraction_bits)
        place = source.choice([1, 2, 3, 4, 8, 11, 24, source.randint(1, self.fraction_bits)])
        tie = 1 << max(self.fraction_bits - place, 0)
        tail = source.choice([tie, tie, tie - 1, tie + 1, 0, 2 * tie - 1, fraction, fraction])
        fraction = (fraction & -2 * tie | tail) % (1 << self.fraction_bits)
        return source.getrandbits(1) << self.bits - 1 | exponent << self.fraction_bits | fraction


FORMATS = {
    "e4m3": Format(4, 3),
    "e5m2": Format(5, 2),
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "tf32": Format(8, 23),
    "f32": Format(8, 23),
    "f64": Format(11, 52),
}


def words_of(parts: list[int], bits: int) -> list[int]:
    source = random.Random(0)
    return [sum(source.choice(parts) << at for at in range(0, 32, bits)) for _ in range(256)]


# Kinds that are words with a meaning of their own, and what they are drawn from.
WORDS = {
    "pred": [0, 1],
    "amount": [
        *range(66),
        0,
        15,
        16,
        31,
        32,
        32,
        33,
        63,
        64,
        255,
        256,
        257,
        2**31,
        2**32 - 1,
    ],
    "field": [*range(66), 0, 0, 1, 31, 32, 32, 64, 255],
    "lane": list(range(32)),
    "step": [step % 2**32 for step in range(-6, 7)],
    "segment": [(32 - width) << 8 | last for width in (2, 8, 32) for last in (0, 5, 31)],
    # The metadata of sparse factors.
    "rising": words_of([0x4, 0x8, 0xC, 0x9, 0xD, 0xE], 4),
    "distinct": words_of([it for it in range(16) if it % 5], 4),
    "whole": words_of([0x4, 0xE], 4),
    # Among them the NaN that fills what lies outside a tensor.
    "filled": words_of([0x7FF7, 0xFFF7, 0x7FF6, 0x7FFF, 0x3C00, 0x4000, 0xC200], 16),
    "angle": [FORMATS["f32"].encode(step * math.pi / 256) for step in range(-256, 257)],
}
# Values whose products, quotients and conversions land just below the least normal number.
NEIGHBOURHOODS: dict[str, Callable[[Format], list[int]]] = {
    "one": lambda form: [form.encode(1) + step for step in range(-6, 4)],
    "least": lambda form: [(1 << form.fraction_bits) + step for step in range(4)],
    "zero": lambda form: [0, 1 << form.bits - 1],
    "single": lambda form: [form.encode(2**-126 - step * 2**-153) for step in range(20)],
}


def element(kind: str) -> tuple[str, int]:
    """Takes `f16x2` apart. `small_f16x2` holds whole numbers whose products sum exactly."""
    name, _, count = kind.rpartition("_")[2].partition("x")
    return name, int(count or 1)


def element_bits(name: str) -> int:
    return 32 if name in WORDS else FORMATS[name].bits if name in FORMATS else int(name[1:])


def register_bits(kind: str) -> int:
    """An 8-bit value sits in a word, so that extension and truncation show."""
    name, count = element(kind)
    bits = element_bits(name) * count
    return 32 if bits == 8 else bits


def draw_integer(bits: int, source: random.Random) -> int:
    noise, cut = source.getrandbits(bits), source.randrange(bits)
    value = source.choice([noise, noise >> cut, 1 << cut, (1 << cut) - 1, (noise | 1) << cut])
    return source.choice([value, value, -value]) % (1 << bits)


def integer_edges(bits: int) -> list[int]:
    sign, half = 1 << bits - 1, 1 << bits // 2
    edges = [
        0,
        1,
        2,
        -1,
        -2,
        sign,
        sign - 1,
        sign + 1,
        half,
        half - 1,
        -half,
        half >> 1,
    ]
    return [edge % (1 << bits) for edge in edges]


def scalars(name: str, position: int, count: int, source: random.Random) -> list[int]:
    """The first two positions meet in every pair of edge cases."""
    if name in WORDS:
        return source.choices(WORDS[name], k=count)
    bits, form = register_bits(name), FORMATS.get(name)
    edges = form.edges() if form else integer_edges(bits)
    size = len(edges)
    pairs = [(row, column) for row in range(size) for column in range(size)]
    listed = [edges[(row, column, row + 5 * column)[position % 3] % size] for row, column in pairs]
    drawn = [form.draw(source) if form else draw_integer(bits, source) for _ in range(count)]
    return (listed + drawn)[:count]


def values(kind: str, position: int, count: int) -> list[int]:
    """The bits of one operand in each of `count` lanes."""
    source = random.Random(zlib.crc32(f"{kind} {position}".encode()))
    name, parts = element(kind)
    bits = element_bits(name)
    if kind.startswith("small_"):
        numbers = source.choices(range(-4, 5), k=count * parts)
        flat = [FORMATS[name].encode(number) for number in numbers]
        if name == "tf32":
            flat = [value | source.getrandbits(13) for value in flat]
    elif family := NEIGHBOURHOODS.get(kind.partition("_")[0]):
        flat = source.choices(family(FORMATS[name]), k=count * parts)
    elif parts > 1 and bits <= 8:
        flat = [index % (1 << bits) for index in range(count * parts)]
        source.shuffle(flat)
    else:
        flat = scalars(name, position, count * parts, source)
    return [
        sum(value << bits * part for part, value in enumerate(flat[lane::count]))
        for lane in range(count)
    ]
