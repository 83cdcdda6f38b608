"""Threads, forks, and the interpreter's exit."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import caffe
import numpy as np
import pytest
from pycaffe_clients import noise, png

NET = """layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 3, 16, 16] } } }
layer { name: "y" type: "Convolution" bottom: "x" top: "y"
        convolution_param { num_output: 8 kernel_size: 3 weight_filler { type: "xavier" } } }
"""


@pytest.fixture
def run(shell, write):
    def run(script):
        write("script.py", "import caffe, os, sys, threading, time\n" + script)
        return shell(shlex.join(["timeout", "60", sys.executable, "script.py"]))

    return run


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("clones", [False, True])
def test_four_threads_serve_2000_requests(write, optimize, clones):
    caffe.set_mode_cpu()  # the mock CUDA is for one thread
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST, optimize=optimize)
    requests = [noise(seed, 1, 3, 16, 16) for seed in range(2000)]
    answers = [net.forward(x=x)["y"].copy() for x in requests]

    def wrong_answers(first):
        own = net.clone() if clones else net
        served = (own.forward(x=x)["y"].copy() for x in requests[first::4])
        return sum(not np.array_equal(a, b) for a, b in zip(served, answers[first::4], strict=True))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(wrong_answers, range(4))) == [0, 0, 0, 0]


def test_another_threads_request_leaves_an_answer_alone(write):
    caffe.set_mode_cpu()
    net, x = caffe.Net(write("net.prototxt", NET), caffe.TEST), noise(0, 1, 3, 16, 16)
    answer = net.forward(x=x)["y"]
    right = answer.copy()
    with ThreadPoolExecutor(1) as pool:
        assert np.array_equal(pool.submit(net.forward, x=-x).result()["y"], -right)
    assert np.array_equal(answer, right)


def test_a_child_drops_and_reopens_a_net_with_data_layers(run, write):
    write("list.txt", png(np.full((4, 4, 3), 7, "u1")) + " 0")
    write(
        "net.prototxt",
        """layer { name: "d" type: "ImageData" top: "x" top: "y"
                   image_data_param { source: "list.txt" batch_size: 4 } }""",
    )
    output = run("""
nets = [caffe.Net("net.prototxt", caffe.TEST) for _ in range(2)]
for net in nets: net.forward()
if os.fork() == 0:
    nets[0] = caffe.Net("net.prototxt", caffe.TEST)
    print("the child has", nets[0].forward()["x"].mean())
    sys.exit(0)
print("status", os.wait()[1], "and the parent has", nets[0].forward()["x"].mean())
""")
    assert "the child has 7.0" in output and "status 0 and the parent has 7.0" in output


def test_a_child_can_run_a_net_that_another_thread_was_running(run, write):
    write("net.prototxt", NET)
    assert "status 0" in run("""
net, inside, forked = caffe.Net("net.prototxt", caffe.TEST), threading.Event(), threading.Event()
net.before_forward(lambda layer: (inside.set(), forked.wait()))
threading.Thread(target=net.forward).start()
inside.wait()
child = os.fork()
forked.set()
net.forward()
if child: print("status", os.wait()[1])
""")


@pytest.mark.parametrize("work", ["net.forward()", "solver.step(10**9)"])
@pytest.mark.parametrize("layer", ["", "Copy"])
def test_exit_with_a_daemon_thread_in_a_pass(run, write, work, layer):
    python = f'python_param {{ module: "__main__" layer: "{layer}" }}'
    copy = f'layer {{ name: "z" type: "Python" bottom: "y" top: "z" {python} }}'
    write("net.prototxt", NET + copy * bool(layer))
    write("solver.prototxt", "net: 'net.prototxt' base_lr: 0 lr_policy: 'fixed'")
    assert "ending" in run(f"""
class Copy(caffe.Layer):
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top): time.sleep(0.001)
solver = caffe.SGDSolver("solver.prototxt")
net = solver.net
def serve():
    while True: {work}
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.05)
print("ending")
""")
