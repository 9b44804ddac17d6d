"""Prints what the driver makes of random tiled tensor maps, on a machine with a Hopper GPU.

Each line has a map's address, type, swizzle and fill; its dimensions, strides, box and element
strides; and the first 16 words of its encoding.
"""

import argparse
import ctypes
import random
from ctypes import c_uint32, c_uint64, c_void_p

from record import SWIZZLES, Driver

#: By the driver's code for each type.
ELEMENT_BYTES = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4]
FIRST_FLOAT = 6


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    driver, generator = Driver(), random.Random(0)
    buffer, room = driver.to_device(bytes(4096)).value, ctypes.create_string_buffer(256)
    encoded = (c_uint32 * 16).from_buffer(room, -ctypes.addressof(room) % 128)
    for number in range(3 * len(ELEMENT_BYTES)):
        element, rank = number % len(ELEMENT_BYTES), 1 + number % 5
        address, swizzle = buffer + 16 * generator.randrange(256), generator.randrange(4)
        fill = generator.randrange(2) if element >= FIRST_FLOAT else 0
        dims = [generator.randrange(1, 1 << generator.choice([4, 12, 31])) for _ in range(rank)]
        strides = [16 * generator.getrandbits(generator.choice([8, 36])) for _ in range(rank - 1)]
        box = [(SWIZZLES[swizzle] or 256) // ELEMENT_BYTES[element]]
        box += [generator.randint(1, int(600 ** (1 / rank))) for _ in range(rank - 1)]
        steps = [generator.randint(1, 8) for _ in range(rank)]
        driver(
            "cuTensorMapEncodeTiled",
            *(encoded, element, rank, c_void_p(address)),
            *((c_uint64 * rank)(*it) for it in (dims, strides)),
            *((c_uint32 * rank)(*it) for it in (box, steps)),
            *(0, swizzle, generator.randrange(4), fill),
        )
        fields = [address, element, swizzle, fill], dims, strides, box, steps, list(encoded)
        print("; ".join(" ".join(f"{it:x}" for it in field) for field in fields))


if __name__ == "__main__":
    main()
