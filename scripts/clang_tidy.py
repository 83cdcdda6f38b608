"""Runs clang-tidy on every source of a build, but not again on one that has passed unchanged.

A pass is remembered under a hash of the tool, its configuration, the compile command and the
contents of all of the project's files that the source includes.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Earlier versions also walk the system headers, and take over twice as long.
CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "doppio" / "clang-tidy"


def compiler_arguments(command: str) -> list[str]:
    """The command without its output file."""
    words = shlex.split(command)
    output = words.index("-o")
    return words[:output] + words[output + 2 :]


def fingerprint(entry: dict[str, str], common: bytes) -> str:
    arguments = compiler_arguments(entry["command"])
    rule = subprocess.check_output([*arguments, "-MM"], cwd=entry["directory"], text=True)
    digest = hashlib.sha256(common + " ".join(arguments).replace(str(ROOT), "").encode())
    for name in shlex.split(rule.replace("\\\n", " "))[1:]:
        digest.update(Path(entry["directory"], name).read_bytes())
    return digest.hexdigest()


def check(entry: dict[str, str], database: str, common: bytes) -> bool:
    passed = CACHE / fingerprint(entry, common)
    if passed.exists():
        return True
    start = time.monotonic()
    result = subprocess.run(
        [CLANG_TIDY, "--quiet", "-p", database, entry["file"]],
        capture_output=True,
        text=True,
        check=False,
    )
    print(f"{time.monotonic() - start:4.0f} s  {os.path.relpath(entry['file'], ROOT)}", flush=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def main(build: Path) -> int:
    entries: dict[str, dict[str, str]] = {
        entry["file"]: entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not entry["file"].endswith(".pb.cc") and "nvcc" not in entry["command"]
    }
    common = subprocess.check_output([CLANG_TIDY, "--version"]).split(b"Host CPU")[0]
    for configuration in sorted([ROOT / ".clang-tidy", *ROOT.glob("[ist]*/**/.clang-tidy")]):
        common += configuration.read_bytes()
    CACHE.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(cores) as pool:
        # Without nvcc's commands, CUDA sources are checked as compiled for mock CUDA.
        Path(database, "compile_commands.json").write_text(json.dumps(list(entries.values())))
        results = list(pool.map(lambda entry: check(entry, database, common), entries.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
