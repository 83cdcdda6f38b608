"""Runs converted nets in another engine: run_elsewhere.py onnxruntime|opencv FOLDER...

Each folder holds out.onnx, or out.prototxt and out.caffemodel, and subfolders with in_NAME.npy
files. Each of those gets ENGINE_NAME.npy for every output.
"""

import sys
from pathlib import Path

import numpy


def onnxruntime_net(folder):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # or AVX2's sums saturate
    session = onnxruntime.InferenceSession(folder / "out.onnx", options)
    names = [output.name for output in session.get_outputs()]
    wanted = [entry.name for entry in session.get_inputs()]
    return lambda inputs: zip(
        names, session.run(names, {n: inputs[n] for n in wanted}), strict=True
    )


def opencv_net(folder):
    import cv2

    net = cv2.dnn.readNetFromCaffe(str(folder / "out.prototxt"), str(folder / "out.caffemodel"))

    def run(inputs):
        for name, values in inputs.items():
            net.setInput(values, name)
        return [("output", net.forward())]

    return run


def main(engine, *folders):
    for folder in map(Path, folders):
        print(folder, flush=True)
        run = {"onnxruntime": onnxruntime_net, "opencv": opencv_net}[engine](folder)
        for trial in filter(Path.is_dir, folder.iterdir()):
            inputs = {path.stem[3:]: numpy.load(path) for path in trial.glob("in_*.npy")}
            for name, values in run(inputs):
                numpy.save(trial / f"{engine}_{name.replace('/', '_')}.npy", values)


if __name__ == "__main__":
    main(*sys.argv[1:])
