#!/usr/bin/env python3
"""Makes train_lmdb and test_lmdb for models/classifier from MNIST or CIFAR-10.

For MNIST (or Fashion-MNIST), DOWNLOAD holds the four idx files, gzipped or not. For CIFAR-10 it
holds the .bin batches of the binary version.
"""

import argparse
import gzip
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CAFFE = os.environ.get("CAFFE", str(ROOT / "build/tools/caffe"))

Images = Iterator[tuple[bytes, int]]  # a PNG file and its class


def png(pixels: bytes, width: int, channels: int) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    line = width * channels
    rows = [b"\0" + pixels[start : start + line] for start in range(0, len(pixels), line)]
    header = struct.pack(">IIBBBBB", width, len(rows), 8, 0 if channels == 1 else 2, 0, 0, 0)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"".join(rows), 1))
    return b"\x89PNG\r\n\x1a\n" + body + chunk(b"IEND", b"")


def read(path: Path) -> bytes:
    packed = path.with_name(path.name + ".gz")
    return gzip.decompress(packed.read_bytes()) if packed.exists() else path.read_bytes()


def mnist(download: Path, split: str) -> Images:
    stem = "train" if split == "train" else "t10k"
    path = download / f"{stem}-images-idx3-ubyte"
    images = read(path)
    labels = read(download / f"{stem}-labels-idx1-ubyte")[8:]
    _, count, height, width = struct.unpack(">4I", images[:16].ljust(16, b"\0"))
    size = height * width
    if len(images) != 16 + count * size or len(labels) != count:
        raise ValueError(f"{path} or its label file is cut short, or is not MNIST's")
    for i, label in enumerate(labels):
        yield png(images[16 + i * size : 16 + (i + 1) * size], width, 1), label


def cifar10(download: Path, split: str) -> Images:
    plane = 32 * 32
    record = 1 + 3 * plane
    names = [f"data_batch_{i}" for i in range(1, 6)] if split == "train" else ["test_batch"]
    for name in names:
        path = download / f"{name}.bin"
        batch = read(path)
        if not batch or len(batch) % record != 0:
            raise ValueError(f"{path} is cut short, or is not a CIFAR-10 batch")
        for start in range(0, len(batch), record):
            pixels = bytearray(3 * plane)
            for c in range(3):
                pixels[c::3] = batch[start + 1 + c * plane : start + 1 + (c + 1) * plane]
            yield png(bytes(pixels), 32, 3), batch[start]


def convert(images: Images, database: Path, flags: list[str]) -> None:
    if database.exists():
        print(f"{database} exists; remove it to convert again.")
        return
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "list.txt")
        with listing.open("w") as lines:
            for i, (image, label) in enumerate(images):
                Path(folder, f"{i}.png").write_bytes(image)
                lines.write(f"{i}.png {label}\n")
        command = [CAFFE, "convert_imageset", *flags, "--", folder, str(listing), str(database)]
        subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_set", choices=["mnist", "cifar10"])
    parser.add_argument("download", type=Path)
    parser.add_argument("output", type=Path, nargs="?", help="default: data/DATA_SET")
    options = parser.parse_args()
    output = options.output or ROOT / "data" / options.data_set
    reader, flags = (mnist, ["-gray"]) if options.data_set == "mnist" else (cifar10, [])
    try:
        for split in ("train", "test"):
            convert(reader(options.download, split), output / f"{split}_lmdb", flags)
    except (OSError, EOFError, ValueError, zlib.error, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
