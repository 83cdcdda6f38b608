"""`caffe time -synthetic` in PyTorch, ONNX Runtime or OpenCV, logging each pass as Caffe does."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WARM_UP_PASSES = 3

Pass = Callable[[], object]


def pytorch_pass(options: argparse.Namespace) -> Pass:
    import pytorch_models
    import torch
    from pytorch_net import Net

    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = options.precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = options.precision != "fp32"
    device = torch.device("cpu" if options.gpu is None else f"cuda:{options.gpu}")
    layout = torch.contiguous_format if options.engine == "nchw" else torch.channels_last
    images = (255 * torch.rand(options.synthetic, device=device)).contiguous(memory_format=layout)
    if options.model.suffix == ".json":
        net = Net(options.model, images)
    else:
        net = pytorch_models.build(str(options.model), images)
    training = options.phase == "TRAIN"
    if not training:
        net.fold_batch_norm()
    if options.export:
        torch.onnx.export(
            net.eval(), (images,), options.export, input_names=["images"], external_data=False
        )
        raise SystemExit
    net.to(device, memory_format=layout)
    forward = torch.compile(net) if options.engine == "compile" else net
    torch.set_grad_enabled(training)

    def run() -> None:
        net.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=options.precision == "bf16"):
            result = forward(images)
        if training:
            result.backward()
        if options.gpu is not None:
            torch.cuda.synchronize(device)

    return run


def random_images(options: argparse.Namespace) -> Any:
    import numpy

    return 255 * numpy.random.default_rng(0).random(options.synthetic, numpy.float32)


def onnxruntime_pass(options: argparse.Namespace) -> Pass:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(options.model, settings)
    inputs = {"images": random_images(options)}
    return lambda: session.run(None, inputs)


def opencv_pass(options: argparse.Namespace) -> Pass:
    import cv2

    cv2.setNumThreads(options.threads)
    net = cv2.dnn.readNetFromONNX(str(options.model))
    images = random_images(options)
    return lambda: (net.setInput(images), net.forward())


ENGINES = {
    "nchw": pytorch_pass,
    "channels-last": pytorch_pass,
    "compile": pytorch_pass,
    "onnxruntime": onnxruntime_pass,
    "opencv": opencv_pass,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument(
        "--model",
        type=Path,
        required=True,
        help="for PyTorch, JSON or an example's name; else ONNX",
    )
    parser.add_argument(
        "--synthetic", type=lambda text: [int(size) for size in text.split(",")], required=True
    )
    parser.add_argument("--phase", choices=["TRAIN", "TEST"], default="TRAIN")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--iterations", type=int, default=5)
    parser.add_argument("--gpu", type=int)
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], default="fp32")
    parser.add_argument("--export", help="write the net to this ONNX file instead")
    options = parser.parse_args()

    run = ENGINES[options.engine](options)
    for iteration in range(1 - WARM_UP_PASSES, options.iterations + 1):
        start = time.perf_counter()
        run()
        milliseconds = 1000 * (time.perf_counter() - start)
        if iteration > 0:
            print(f"Iteration: {iteration} forward-backward time: {milliseconds:.3f} ms.")


if __name__ == "__main__":
    main()
