"""`caffe time -synthetic` in PyTorch, ONNX Runtime or OpenVINO, logging passes as Caffe does."""

import argparse
import sys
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
    if options.gpu is not None:
        torch.cuda.set_stream(torch.cuda.Stream(device))  # the default one cannot be captured
    layout = torch.contiguous_format if options.engine == "nchw" else torch.channels_last
    images = (255 * torch.rand(options.synthetic, device=device)).contiguous(memory_format=layout)
    if options.model.suffix == ".json":
        net = Net(options.model, images)
    elif str(options.model).startswith("imported:"):
        from imported_models import Model

        net = Model(str(options.model).removeprefix("imported:"), gives_loss=True)
    else:
        net = pytorch_models.build(str(options.model), images)
    net.to(device, memory_format=layout)
    forward = torch.compile(net) if options.engine == "compile" else net

    def run() -> None:
        net.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=options.precision == "bf16"):
            result = forward(images)
        result.backward()

    return run


def captured(run: Pass) -> Pass:
    """PyTorch's pass as a CUDA graph, which spares it its launches."""
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        run()
    replay: Pass = graph.replay
    return replay


def log_passes(options: argparse.Namespace, label: str, run: Pass) -> None:
    for iteration in range(1 - WARM_UP_PASSES, options.iterations + 1):
        start = time.perf_counter()
        run()
        if options.gpu is not None:
            sys.modules["torch"].cuda.synchronize()
        milliseconds = 1000 * (time.perf_counter() - start)
        if iteration > 0:
            print(f"Iteration: {iteration} {label} time: {milliseconds:.3f} ms.")


def random_images(options: argparse.Namespace) -> Any:
    import numpy

    return 255 * numpy.random.default_rng(0).random(options.synthetic, numpy.float32)


def onnxruntime_pass(options: argparse.Namespace) -> Pass:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    sizes = onnxruntime.InferenceSession(options.model).get_inputs()[0].shape
    for name, size in zip(sizes, options.synthetic, strict=True):
        if isinstance(name, str):  # it optimizes further when it knows the shape
            settings.add_free_dimension_override_by_name(name, size)
    session = onnxruntime.InferenceSession(options.model, settings)
    inputs = {session.get_inputs()[0].name: random_images(options)}
    return lambda: session.run(None, inputs)


def openvino_pass(options: argparse.Namespace) -> Pass:
    import openvino

    core = openvino.Core()
    model = core.read_model(options.model)
    model.reshape(options.synthetic)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": options.threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    images = random_images(options)
    return lambda: request.infer([images], share_inputs=True, share_outputs=True)


ENGINES = {
    "nchw": pytorch_pass,
    "channels-last": pytorch_pass,
    "compile": pytorch_pass,
    "onnxruntime": onnxruntime_pass,
    "openvino": openvino_pass,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument(
        "--model",
        type=Path,
        required=True,
        help="for PyTorch, JSON, an example's name or imported:NAME; else ONNX",
    )
    parser.add_argument(
        "--synthetic", type=lambda text: [int(size) for size in text.split(",")], required=True
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--iterations", type=int, default=5)
    parser.add_argument("--gpu", type=int)
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16"], default="fp32")
    parser.add_argument("--replay", action="store_true", help="time it as a CUDA graph too")
    options = parser.parse_args()

    run = ENGINES[options.engine](options)
    log_passes(options, "forward-backward", run)
    if options.replay:
        log_passes(options, "replay", captured(run))


if __name__ == "__main__":
    main()
