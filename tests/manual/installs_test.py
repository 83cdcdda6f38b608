"""What a build installs, used away from it. scripts/test_install.sh adds pip and the whole demo."""

import re
import shutil
import sys
from pathlib import Path

import pytest

PREDICT = "predict -model train_val.prototxt -weights scenes_iter_4.caffemodel -output out a.jpg"


@pytest.fixture(autouse=True)
def paths(monkeypatch, build, root):
    monkeypatch.setenv("BUILD", str(build))
    monkeypatch.setenv("SOURCE", str(root))
    monkeypatch.setenv("PYTHON", sys.executable)


def test_an_outside_project_trains_with_a_layer_of_its_own(project, shell, examples, write):
    shell('cmake --install "$BUILD" --prefix prefix && mv prefix "moved prefix" && mkdir mine')
    write("mine/CMakeLists.txt", *examples("docs/installing.md", "cmake"))
    write("mine/mine.cpp", *examples("docs/installing.md", "cpp"))
    shell('cmake -S mine -B mine -DCMAKE_PREFIX_PATH="$PWD/moved prefix" && cmake --build mine')

    def losses(program, layer):
        write("train_val.prototxt", net.replace('"ReLU"', layer))
        log = shell(f"{program} train -solver solver.prototxt && {program} {PREDICT}")
        return [float(loss) for loss in re.findall(r"loss = ([\d.]+)", log)]

    net = Path("train_val.prototxt").read_text()
    expected = losses("'moved prefix/bin/caffe'", '"Clip" clip_param { min: 0 max: 6 }')
    assert len(expected) > 1
    assert losses("mine/mine", '"Relu6"') == pytest.approx(expected, abs=1e-4)
    assert Path("moved prefix/share/caffe-doppio/models/segnet/train_val.prototxt").exists()


def test_the_debian_package(project, shell):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("this is not Debian")
    shell('cpack --config "$BUILD/CPackConfig.cmake" -B dist -D CPACK_COMPONENTS_ALL=main')
    needs = shell("dpkg-deb --field dist/caffe-doppio_*.deb Depends")
    assert all(library in needs for library in ("liblmdb", "libdnnl", "libprotobuf"))
    assert "mpi" not in needs
    shell(f"dpkg-deb --extract dist/caffe-doppio_*.deb root && root/usr/bin/caffe {PREDICT}")
    assert Path("out/a_overlay.png").exists()

    def completions(*words):
        return shell(f"""source root/usr/share/bash-completion/completions/caffe
            COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
            $(complete -p caffe | sed 's/.*-F //; s/ .*//') && echo "${{COMPREPLY[@]}}" """).split()

    assert completions("caffe", "tr") == ["train"]
    assert completions("caffe", "train", "-so") == ["-solver"]


def test_what_a_wheel_holds_and_how_it_names_a_missing_library(project, shell, monkeypatch):
    shell('mkdir site && cp -r "$SOURCE/src/python/caffe" site')
    shell('cmake --install "$BUILD" --component python --prefix site')
    monkeypatch.setenv("PYTHONPATH", "site")
    shell(f'"$PYTHON" -m caffe {PREDICT}')
    assert Path("out/a_overlay.png").exists()
    library = Path("site/caffe/lib/libcaffe-doppio.so")
    library.write_bytes(library.read_bytes().replace(b"liblmdb.so.0", b"liblmdb.so.X"))
    assert "sudo apt-get install liblmdb-dev" in shell('"$PYTHON" -c "import caffe"', status=1)
