"""Whatever one command writes, every command that takes that kind of file reads."""

import itertools
import re
import shutil
from pathlib import Path

import caffe
import pytest
from detector import TRAINED as DETECTOR
from prototxt import append, dense, edit, layer

TRAINED = "-model net.prototxt -weights run_iter_4.caffemodel"
GIVEN = "-model m.prototxt -weights m.caffemodel"
TRAIN = "caffe train -solver solver.prototxt"
RENAME = "cp net.prototxt m.prototxt; cp run_iter_4.caffemodel{} m.caffemodel"
AS_HDF5 = f"echo 'snapshot_format: HDF5' >> solver.prototxt; {TRAIN}"

# Each writes m.prototxt and m.caffemodel.
NET_WRITERS = [
    f"{TRAIN}; {RENAME.format('')}",
    f"{AS_HDF5}; {RENAME.format('.h5')}",
    *(f"caffe {tool} {TRAINED} -output_model m" for tool in ("optimize", "threshold", "quantize")),
    *(
        f"caffe {tool} {TRAINED} -optimize_net -output_model m"
        for tool in ("test", "test_segmentation")
    ),
    "caffe upgrade_net_proto_text net.prototxt m.prototxt;"
    "caffe upgrade_net_proto_binary run_iter_4.caffemodel m.caffemodel",
]
DEPLOY_WRITERS = [
    f"caffe convert {TRAINED} -to {to} -output m" for to in ("bvlc", "jacinto-0.15", "jacinto-0.17")
]
DEPLOY_READERS = [
    f"caffe test {GIVEN} -iterations 1",
    f"caffe check {GIVEN}",
    f"caffe time {GIVEN} -iterations 1 -phase TEST",
    "caffe summary -model m.prototxt",
    f"caffe predict {GIVEN} -blobs data,fc -output out 0.png",
    f"caffe predict {GIVEN} -input data=out/data.npy -output again; cmp out/fc.npy again/fc.npy",
    f"caffe convert {GIVEN} -to onnx -output n; caffe convert -model n.onnx -to doppio -output n",
    f"caffe convert {GIVEN} -to bvlc -output n",
    f"caffe optimize {GIVEN} -output_model n",
    f"caffe threshold {GIVEN} -output_model n",
    "caffe upgrade_net_proto_text m.prototxt n; caffe upgrade_net_proto_binary m.caffemodel n",
]
NET_READERS = [
    *DEPLOY_READERS,
    "caffe extract_features m.caffemodel m.prototxt fc features 1 lmdb",
    f"caffe test_segmentation {GIVEN} -iterations 1",
    f"caffe quantize {GIVEN} -iterations 1 -calibration_iterations 1 -output_model n",
    f"cp m.prototxt net.prototxt; {TRAIN} -weights m.caffemodel",
]

# Each writes the database db.
DATABASE_WRITERS = [
    *(
        f"caffe convert_imageset {flags} ./ list.txt db"
        for flags in ("", "-gray", "-encoded", "-encode_type jpg", "-gray -encode_type png")
    ),
    "caffe convert_annoset ./ list.txt db",
    "echo cat > names; caffe create_label_map -include_background names map; "
    "echo '1 2 3 8 9' > box.txt; sed 's/$/ box.txt/' images.txt > both.txt; "
    "caffe get_image_size ./ both.txt sizes; "
    "caffe convert_annoset -anno_type detection -label_map_file map -encoded ./ both.txt db",
    "sed 's/$/ 0/' maps.txt > both.txt; caffe convert_imageset -label_maps ./ both.txt db",
    *(
        f"caffe convert_image_labels {flags} images.txt maps.txt {databases}"
        for flags in ("", "-encoded")
        for databases in ("db other", "other db")
    ),
    *(
        f"caffe extract_features run_iter_4.caffemodel net.prototxt {blob} db 3 lmdb"
        for blob in ("data", "conv", "fc", "label")
    ),
]
DATABASE_READERS = [
    "caffe compute_image_mean db mean",
    "caffe check -solver reader.solver",
    "caffe train -solver reader.solver",
    "caffe convert -model reader.prototxt -weights reader_iter_4.caffemodel -to bvlc -output m",
    f"caffe test {GIVEN} -iterations 1",
]

TIMING_WRITERS = [
    "caffe time {0} -iterations 3 -json {1}",
    "caffe time {0} -iterations 3 2> {1}",
    "caffe time {0} -iterations 3 > {1} 2>&1",
    "caffe time {0} -iterations 3 -log_dir logs; cp logs/caffe.INFO {1}",
]
TIMING_READER = "caffe compare {} {}"

SOLVER_WRITER = "caffe upgrade_solver_proto_text old.prototxt solver.prototxt"
GENERATORS = {
    "caffe generate_scenes -train_images 2 -val_images 2 .": (
        "caffe convert_image_labels val_images.txt val_labels.txt a b; "
        f"caffe predict {TRAINED} val_images.txt train/images"
    ),
    "caffe generate_digits -train_images 2 -val_images 2 .": f"caffe predict {TRAINED} val.txt",
}
# Their output is for people, or is that of the commands that they run.
NO_FILES = {"device_query", "completion", "demo", "compress"}


def test_every_command_is_here(shell):
    named = set(re.findall(r"caffe (?:\{tool\}|(\w+))", Path(__file__).read_text()))
    commands = set(re.findall(r"^  (\w+)  ", shell("caffe help"), re.M))
    assert len(commands) > 20
    assert commands - named == NO_FILES


@pytest.mark.parametrize("writer", NET_WRITERS + DEPLOY_WRITERS)
def test_nets_and_weights(trained, shell, writer):
    shell(writer)
    assert "fc" in caffe.Net("m.prototxt", "m.caffemodel", caffe.TEST).params
    for reader in NET_READERS if writer in NET_WRITERS else DEPLOY_READERS:
        shell(reader)


@pytest.mark.parametrize("writer", [TRAIN, AS_HDF5])
def test_solver_states(project, shell, writer):
    shell(writer)
    (state,) = Path().glob("run_iter_2.solverstate*")
    for snapshot in (state, "latest"):
        assert "Resuming from" in shell(f"{TRAIN} -snapshot {snapshot}")
    solver = caffe.get_solver("solver.prototxt")
    solver.restore(state)
    assert solver.iter == 2


@pytest.mark.parametrize("writer", DATABASE_WRITERS)
def test_databases_and_mean_images(trained, shell, write, writer):
    shell(writer)
    data = 'data_param { source: "db" batch_size: 2 } transform_param { mean_file: "mean" }'
    net = layer("Data", "", "data", data) + dense("data", "fc", 2, "loss_weight: 1e-6")
    write("reader.prototxt", net)
    shutil.copy("solver.prototxt", "reader.solver")
    edit("reader.solver", "net.prototxt", "reader.prototxt")
    edit("reader.solver", '"run"', '"reader"')
    for reader in DATABASE_READERS:
        shell(reader)


@pytest.mark.parametrize(
    "work", ["-model net.prototxt", "-model net.prototxt -phase TEST", "-solver solver.prototxt"]
)
def test_timings(project, shell, work):
    for name, writer in enumerate(TIMING_WRITERS):
        shell(writer.format(work, name))
    for pair in itertools.product(range(len(TIMING_WRITERS)), repeat=2):
        assert "conv" in shell(TIMING_READER.format(*pair))


def test_detectors(detector, shell):
    shell(f"{TRAIN}; caffe test_detection {DETECTOR} -optimize_net -output_model m")
    for reader in "test_detection", "check", "predict 0.png", "convert -to onnx -output n":
        shell(f"caffe {reader} {GIVEN}")


def test_solvers(project, shell):
    shutil.copy("solver.prototxt", "old.prototxt")
    append("old.prototxt", "solver_type: ADAM")
    shell(SOLVER_WRITER)
    for command in ("check", "time -iterations 1", "train"):
        shell(f"caffe {command} -solver solver.prototxt")
    assert isinstance(caffe.get_solver("solver.prototxt"), caffe.AdamSolver)


def test_projects(shell):
    shell("caffe generate_scenes -train_images 2 -val_images 2 scenes")
    shell("caffe init scenes -task segment -epochs 1 -output p")
    for command in "check", "time -iterations 1", "train", "test":
        shell(f"caffe {command} -solver p/solver.prototxt")
    backbone = "-backbone p/train_val.prototxt -weights p/snapshots/net_best.caffemodel"
    shell(f"caffe init scenes -task detect -output q {backbone}")


@pytest.mark.parametrize("writer", GENERATORS)
def test_generated_data(trained, shell, writer):
    shell(writer)
    shell(GENERATORS[writer])
