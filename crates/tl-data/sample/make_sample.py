"""Rewrites the sample beside this script from a folder that holds the full, gzipped MNIST."""

import argparse
import gzip
import struct
from pathlib import Path

# A stride, because the two halves of the test set differ in difficulty.
STRIDES = {"train": 15, "t10k": 10}
# The bytes in the header and in one item.
LAYOUTS = {"images-idx3": (16, 28 * 28), "labels-idx1": (8, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    for split, stride in STRIDES.items():
        for kind, (header, item) in LAYOUTS.items():
            name = f"{split}-{kind}-ubyte.gz"
            full = gzip.decompress((folder / name).read_bytes())
            items = [full[at : at + item] for at in range(header, len(full), stride * item)]
            sample = full[:4] + struct.pack(">I", len(items)) + full[8:header] + b"".join(items)
            Path(__file__).with_name(name).write_bytes(gzip.compress(sample, mtime=0))


if __name__ == "__main__":
    main()
