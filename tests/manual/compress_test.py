import shlex
import sys
from pathlib import Path


def test_all_stages_run_and_go_on_after_an_interruption(project, root, shell, write):
    write("solver.prototxt", Path("solver.prototxt").read_text().replace("iter: 4", "iter: 40"))
    script = str(root / "scripts/compress.py")
    command = shlex.join([sys.executable, script, "solver.prototxt", "out", "--dense"])
    whole = shell(command)
    table = whole[whole.index("stage  ") :]
    rows = {line.split()[0]: line.split() for line in table.splitlines()[1:-1]}
    assert list(rows) == ["initial", "l1reg", "sparse", "quantized", "tuned", "dense"]
    assert float(rows["tuned"][4]) >= 80 > 1 > float(rows["dense"][4])
    assert rows["tuned"][1] == rows["dense"][1]

    final = Path("out/seed_1/final.caffemodel").read_bytes()
    shell("cd out/seed_1; rm sparse*.log sparse_iter_60.* quantized* tuned* final*")
    again = shell(command)
    assert "seed 1: l1reg" not in again
    assert again.endswith(table)
    assert Path("out/seed_1/final.caffemodel").read_bytes() == final
    assert "other settings" in shell(f"{command} --sparsity 0.5", status=1)


def test_a_solver_with_two_nets_and_a_target_out_of_reach(project, root, shell, write):
    layers = Path("train_val.prototxt").read_text()
    dropout = 'layer { name: "drop" type: "Dropout" bottom: "sum" top: "sum" }\n'
    mix = 'layer {\n  name: "mix"'
    write("train.prototxt", layers.replace(mix, dropout + mix))
    solver = Path("solver.prototxt").read_text().replace("net:", "test_net:")
    write("solver.prototxt", solver + 'train_net: "train.prototxt"')
    script = str(root / "scripts/compress.py")
    command = shlex.join([sys.executable, script, "solver.prototxt", "out", "--sparsity=0.99"])
    for seeds in ",", "1,-1":
        compress = f"caffe compress -solver solver.prototxt -output out -seeds {seeds}"
        assert "whole numbers" in shell(compress, status=1)
    assert "unknown flag" in shell(f"{command} --quantize-flags=-perchannel", status=1)
    assert "fall furthest short" in shell(command)
    assert "Dropout" in Path("out/seed_1/final.prototxt").read_text()


def test_a_classifier_is_scored_by_its_accuracy(shell, write):
    write(
        "net.prototxt",
        """layer { name: "data" type: "DummyData" top: "data" top: "label" dummy_data_param {
          shape { dim: [4, 32, 3, 3] } data_filler { type: "gaussian" mean: 1 }
          shape { dim: 4 } data_filler { value: 1 } } }
        layer { name: "scores" type: "Convolution" bottom: "data" top: "scores"
          convolution_param { num_output: 2 kernel_size: 3 weight_filler { type: "xavier" } } }
        layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }
        layer { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy"
          include { phase: TEST } }""",
    )
    write(
        "solver.prototxt",
        """net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 20 solver_mode: CPU
        test_iter: 1 test_interval: 20 snapshot_prefix: "net" """,
    )
    log = shell("caffe compress -solver solver.prototxt -output out")
    heading, initial = log[log.index("stage  ") :].splitlines()[:2]
    assert heading.split()[:4] == ["stage", "steps", "accuracy,", "%"]
    assert initial.split()[:3] == ["initial", "20", "100.00"]
