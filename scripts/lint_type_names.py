"""Fails if code outside src/layers/ knows a layer type by its name.

Lists of type names drift apart as types are added. Other modules must ask the type's row in the
registry (src/layers/layer_type.hpp), or one of the layer's interfaces.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"
# The old prototxt syntaxes are defined by type names, which their upgrade has to write. The
# importer and `init` are authors of prototxt, as users are, and decide nothing about their layers.
EXEMPT = ("layers/", "format/legacy.cpp", "importer/", "project/")
WAIVER = "not a layer type"  # in a comment, for a string that only looks like one


def type_names(sources: Path) -> list[str]:
    return re.findall(r'^ +\{"(\w+)",', (sources / "layers/layer_types.cpp").read_text(), re.M)


def findings(sources: Path) -> Iterator[str]:
    whole_name = f'(?<!onnx\\()"({"|".join(type_names(sources))})"'  # ONNX has like names
    part_of_name = r'\b(type|kind)\.(starts_?with|ends_?with|find|contains)\("\w'
    pattern = re.compile(f"{whole_name}|{part_of_name}")
    for path in sorted(sources.rglob("*")):
        name = path.relative_to(sources).as_posix()
        if path.suffix not in (".cpp", ".hpp", ".cu", ".cuh", ".py") or name.startswith(EXEMPT):
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            is_comment = line.lstrip().startswith(("//", "#", '"""'))
            if not is_comment and WAIVER not in line and pattern.search(line):
                yield f"{name}:{number}: names a layer type: {line.strip()}"


if __name__ == "__main__":
    found = list(findings(Path(sys.argv[1]) if len(sys.argv) > 1 else SOURCES))
    sys.exit("\n".join(found) or None)
