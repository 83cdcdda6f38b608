"""What a build installs, used away from it. scripts/test_install.sh adds pip and the whole demo."""

import os
import re
import shutil
import sys
from pathlib import Path

import caffe
import pytest

PREDICT = "predict -model train_val.prototxt -weights scenes_iter_4.caffemodel -output out a.jpg"

INPUT = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 2 } } }\n'

OWN_FLAGS = """
#include <gflags/gflags.h>
#include <caffe/net.hpp>
#include <iostream>
DEFINE_string(model, "", "a prototxt");
int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  std::cout << "input " << caffe::Net(FLAGS_model).inputs()[0];
}
"""

# The layer's net runs in the API's library, and the layer itself in the command line's.
NESTED_NET = """
#include <caffe/caffe.hpp>
#include <iostream>
class Nested : public caffe::CustomLayer {
  caffe::Net net_{"inner.prototxt"};
  void reshape(const caffe::Blobs&, const caffe::Blobs& top) override { top[0]->reshape({1}); }
  void forward(const caffe::Blobs&, const caffe::Blobs& top) override {
    try {
      net_.blob("absent");
    } catch (const caffe::Error&) {
      std::cout << "caught\\n";
    }
    net_.set_input("x", {{2}, {3, 4}});
    net_.forward();
    top[0]->data()[0] = net_.blob("x").values[1];
  }
};
int main(int argc, char** argv) {
  const auto make = [](const caffe::LayerInfo&) { return std::make_unique<Nested>(); };
  return caffe::run_program(argc, argv, {{"Nested", make}});
}
"""

COMPILE = '${CXX:-c++} $CXXFLAGS $LDFLAGS -std=c++17 -I "$SOURCE/include" '
COMPILE += '-L "$BUILD/lib" -Wl,-rpath,"$BUILD/lib"'


@pytest.fixture(autouse=True)
def paths(monkeypatch, build, root):
    monkeypatch.setenv("BUILD", str(build))
    monkeypatch.setenv("SOURCE", str(root))
    monkeypatch.setenv("PYTHON", sys.executable)


def test_an_outside_project_builds_the_programs_of_the_manual(project, shell, examples, write):
    shell('cmake --install "$BUILD" --prefix prefix && mv prefix "moved prefix" && mkdir mine')
    for text in examples("docs/cpp.md", "cmake") + examples("docs/cpp.md", "cpp"):
        write(f"mine/{text.split()[1]}", text)
    shell('cmake -S mine -B mine -DCMAKE_PREFIX_PATH="$PWD/moved prefix" && cmake --build mine')
    deployed = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)
    deployed.blobs["data"].reshape(1, 3, 48, 64)
    deployed.blobs["data"].data[...] = 100
    for program in "modern", "classic":
        score = float(shell(f"mine/{program}").split()[-1])
        assert score == pytest.approx(deployed.forward()["scores"].flat[0], rel=1e-3)

    def losses(program, layer):
        write("train_val.prototxt", net.replace('"ReLU"', layer))
        log = shell(f"{program} train -solver solver.prototxt && {program} {PREDICT}")
        return [float(loss) for loss in re.findall(r"loss = ([\d.]+)", log)]

    net = Path("train_val.prototxt").read_text()
    expected = losses("'moved prefix/bin/caffe'", '"Clip" clip_param { min: 0 max: 6 }')
    assert len(expected) > 1
    assert losses("mine/mine", '"Relu6"') == pytest.approx(expected, abs=1e-4)
    assert Path("moved prefix/share/caffe-doppio/models/segnet/train_val.prototxt").exists()


@pytest.mark.parametrize("linking", ["--as-needed", "--no-as-needed"])
def test_a_program_has_a_model_flag_of_its_own(shell, write, linking):
    write("own.cpp", OWN_FLAGS)
    write("net.prototxt", INPUT)
    shell(f"{COMPILE} own.cpp -Wl,{linking} -lcaffe-doppio -lgflags -o own")
    assert "input x" in shell("./own -model net.prototxt")


@pytest.mark.parametrize("options", ["", "-fsanitize=address"])
def test_a_custom_layer_opens_a_net_within_run_program(shell, write, monkeypatch, options):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    write("nested.cpp", NESTED_NET)
    write("net.prototxt", 'layer { name: "outer" type: "Nested" top: "y" }')
    shell(f"{COMPILE} {options} nested.cpp -lcaffe-doppio -o nested")
    command = "./nested time -model net.prototxt -iterations 1"
    error = shell(command, status=1).splitlines()[-1]
    assert 'layer "outer"' in error and "inner.prototxt" in error
    write("inner.prototxt", INPUT)
    assert "caught" in shell(command)


def test_a_python_layer_opens_a_net_within_the_command_line(shell, write):
    write("inner.prototxt", INPUT)
    write(
        "nested.py",
        "import caffe\n"
        "class Nested(caffe.Layer):\n"
        "    def setup(self, bottom, top): self.net = caffe.Net('inner.prototxt', caffe.TEST)\n"
        "    def reshape(self, bottom, top): top[0].reshape(1)\n"
        "    def forward(self, bottom, top): print('inner has', *self.net.forward())\n",
    )
    settings = 'python_param { module: "nested" layer: "Nested" }'
    write("net.prototxt", f'layer {{ name: "outer" type: "Python" top: "y" {settings} }}')
    assert "inner has x" in shell('"$PYTHON" -m caffe time -model net.prototxt -iterations 1')


def test_the_library_exports_only_the_api(shell):
    table = shell('nm -D --defined-only --demangle "$BUILD/lib/libcaffe-doppio.so"')
    names = [line.split(maxsplit=2)[2] for line in table.splitlines()]
    api = re.compile(
        r"((typeinfo|typeinfo name|vtable) for caffe::(Error|CustomLayer)$)"
        r"|caffe::((Shape|Blob|Net|Solver|doppio::Engine)::[^:(]+(\[abi:cxx11])?|run_program|operator<<)\("
    )
    assert [name for name in names if not api.match(name)] == []
    assert any(name.startswith("caffe::Net::forward") for name in names)


@pytest.mark.parametrize("library", ["lib/libcaffe-doppio.so", "python/caffe/_caffe.*so"])
def test_only_the_command_line_defines_flags(shell, library):
    assert "FlagRegisterer" in shell('nm -D "$BUILD/lib/libcaffe_cli.so"')
    assert "FlagRegisterer" not in shell(f'nm -D "$BUILD"/{library}')
    assert "libcaffe_cli" not in shell(f'ldd "$BUILD"/{library}')


def test_the_debian_package(project, shell):
    if not shutil.which("dpkg-shlibdeps") or "CONDA_PREFIX" in os.environ:
        pytest.skip("the libraries are not Debian's")
    shell('cpack --config "$BUILD/CPackConfig.cmake" -B dist -D CPACK_COMPONENTS_ALL=main')
    needs = shell("dpkg-deb --field dist/caffe-doppio_*.deb Depends")
    assert all(library in needs for library in ("liblmdb", "libtbb", "libprotobuf"))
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
    (library,) = Path("site/caffe").glob("_caffe.*so")
    library.write_bytes(library.read_bytes().replace(b"liblmdb.so", b"liblmdb.sX"))
    assert "sudo apt-get install liblmdb-dev" in shell('"$PYTHON" -c "import caffe"', status=1)
