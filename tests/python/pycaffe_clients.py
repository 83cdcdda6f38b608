"""Scripts of the kinds that people wrote for pycaffe. Each returns arrays by name.

They run under real pycaffe too, whose Python is 3.6: see recorded/record_pycaffe.py.
"""

import struct
import zlib
from pathlib import Path

import caffe
import numpy as np
from caffe import coord_map
from caffe import layers as L
from caffe import params as P


def noise(seed, *shape):
    return np.random.RandomState(seed).randn(*shape).astype("f")


def written(name, text):
    Path(name).write_text(str(text))
    return name


def seeded(net):
    """Fillers draw other numbers in each Caffe."""
    for seed, blobs in enumerate(net.params.values()):
        for blob in blobs:
            fan_in = blob.count // blob.shape[0]
            scale = np.sqrt(2 / fan_in) if fan_in > 1 else 0.1
            blob.data[...] = scale * noise(seed, *blob.shape)
    return net


def opened(spec, phase=caffe.TEST):
    text = "force_backward: true\n" + str(spec.to_proto())
    return seeded(caffe.Net(written("net.prototxt", text), phase))


def source(*shape):
    return L.Input(shape={"dim": list(shape)})


def upsampled(top, factor):
    settings = {"num_output": 3, "kernel_size": 2 * factor, "stride": factor, "bias_term": False}
    return L.Deconvolution(top, convolution_param=settings, param=[{"lr_mult": 0}])


def fcn():
    """A classifier's dense layer becomes a convolution, with a skip and bilinear upsampling."""

    def trunk(pad):
        n = caffe.NetSpec()
        n.data = top = source(1, 3, 24, 24)
        for stage in range(3):
            top = L.Convolution(top, num_output=4, kernel_size=3, pad=1 if stage else pad)
            n["conv" + str(stage)] = top
            top = L.Pooling(L.ReLU(top, in_place=True), pool=P.Pooling.MAX, kernel_size=2, stride=2)
            n["pool" + str(stage)] = top
        return n

    n = trunk(pad=1)
    n.fc = L.InnerProduct(n.pool2, num_output=5)
    classifier = opened(n)
    classifier.save("classifier.caffemodel")
    n = trunk(pad=20)
    n.fc_conv = L.Convolution(n.pool2, num_output=5, kernel_size=3)
    n.coarse = upsampled(L.Convolution(n.fc_conv, num_output=3, kernel_size=1), 2)
    n.skip = coord_map.crop(L.Convolution(n.pool1, num_output=3, kernel_size=1), n.coarse)
    n.fine = upsampled(L.Eltwise(n.coarse, n.skip, operation=P.Eltwise.SUM), 4)
    n.score = coord_map.crop(n.fine, n.data)
    net = opened(n)
    net.copy_from("classifier.caffemodel")
    for old, new in zip(classifier.params["fc"], net.params["fc_conv"]):  # noqa: B905
        new.data.flat = old.data.flat
    for name in "coarse", "fine":
        weights = net.params[name][0].data
        size = weights.shape[-1]
        tent = 1 - abs(np.arange(size) - (size - 1) / 2) / (size / 2)
        weights[...] = 0
        weights[range(3), range(3)] = np.outer(tent, tent)
    net.save_hdf5("fcn.weights")
    net = caffe.Net("net.prototxt", caffe.TEST)
    net.load_hdf5("fcn.weights")
    net.blobs["data"].reshape(1, 3, 19, 27)
    net.blobs["data"].data[...] = noise(1, 1, 3, 19, 27)
    offsets = [layer.crop_param.offset for layer in n.to_proto().layer if layer.type == "Crop"]
    return {"score": net.forward()["score"], "offsets": np.array([list(o) for o in offsets])}


def dream(shared):
    """The step that raises an inner blob of GoogLeNet, at sizes that its classifier cannot take."""
    text = (Path(shared) / "nets/bvlc/bvlc_googlenet/deploy.prototxt").read_text()
    net = seeded(caffe.Net(written("net.prototxt", text + "force_backward: true"), caffe.TEST))
    image, end, results = net.blobs["data"], "inception_4c/output", {}
    for size in (48, 70), (67, 98):
        image.reshape(1, 3, *size)
        image.data[0] = noise(size[0], 3, *size)
        results["features " + str(size)] = net.forward(end=end)[end][0, ::16].copy()
        net.blobs[end].diff[:] = net.blobs[end].data
        net.backward(start=end)
        step = 1.5 * image.diff / np.abs(image.diff).mean()
        results["step " + str(size)] = step[..., ::3, ::3]
    return results


def gan():
    """The generator's net has no loss: its gradient comes from the critic."""

    def solver(name, spec):
        written(name + ".prototxt", "force_backward: true\n" + str(spec.to_proto()))
        settings = "base_lr: 0.01 lr_policy: 'fixed' type: 'Adam' momentum: 0.5 solver_mode: CPU"
        result = caffe.get_solver(written("s.prototxt", f"net: '{name}.prototxt' {settings}"))
        seeded(result.net)
        return result

    n = caffe.NetSpec()
    n.z = source(4, 3)
    n.fake = L.InnerProduct(L.TanH(L.InnerProduct(n.z, num_output=6)), num_output=2)
    generator = solver("generator", n)
    n = caffe.NetSpec()
    n.x, n.real = source(4, 2), source(4, 1)
    hidden = L.ReLU(L.InnerProduct(n.x, num_output=5), negative_slope=0.2)
    n.loss = L.SigmoidCrossEntropyLoss(L.InnerProduct(hidden, num_output=1), n.real)
    critic = solver("critic", n)

    def criticize(samples, label):
        critic.net.forward(x=samples, real=np.full((4, 1), label, "f"))
        return critic.net.backward()["x"]

    for step in range(20):
        fake = generator.net.forward(z=noise(step, 4, 3))["fake"].copy()
        critic.net.clear_param_diffs()
        criticize(fake, 0)
        criticize(3 + noise(100 + step, 4, 2), 1)
        apply_update(critic)
        generator.net.clear_param_diffs()
        generator.net.backward(fake=criticize(fake, 1))
        apply_update(generator)
    return {name: blobs[0].data.copy() for name, blobs in generator.net.params.items()}


def apply_update(solver):
    if hasattr(solver, "apply_update"):
        return solver.apply_update()
    # Release 1.0 lacks the method, so there a step's own gradients give way to the script's.
    blobs = [blob for layer in solver.net.params.values() for blob in layer]
    given = [blob.diff.copy() for blob in blobs]

    def put_back():
        for blob, diff in zip(blobs, given):  # noqa: B905
            blob.diff[...] = diff

    solver.add_callback(lambda: None, put_back)
    solver.step(1)


def partial_passes():
    """Features are computed once, and later layers then run for inputs of other shapes."""
    n = caffe.NetSpec()
    n.data, n.picks = source(3, 2, 8, 8), source(2)
    n.conv = L.Convolution(n.data, num_output=4, kernel_size=3)
    n.pool = L.Pooling(n.conv, pool=P.Pooling.MAX, kernel_size=2, stride=2)
    n.picked = L.BatchReindex(n.pool, n.picks)
    n.out = L.Convolution(n.picked, num_output=2, kernel_size=2)
    n.loss = L.Reduction(n.out, operation=P.Reduction.SUMSQ, loss_weight=1)
    net, results = opened(n), {}
    net.blobs["data"].data[...] = noise(0, 3, 2, 8, 8)
    net.forward(end="pool")
    for picks in [2], [0, 1, 1, 2, 0]:
        net.blobs["picks"].reshape(len(picks))
        net.blobs["picks"].data[...] = picks
        results[str(picks)] = net.forward(start="picked", blobs=["out"])["out"].copy()
    results["earlier"] = net.blobs["conv"].data.copy()
    net.blobs["loss"].diff[...] = 0.25
    net.backward(end="out")
    results["scaled"] = net.blobs["picked"].diff.copy()
    net.blobs["picked"].reshape(1, 4, 5, 2)
    net.blobs["picked"].data[...] = noise(1, 1, 4, 5, 2)
    results["injected"] = net.forward(start="out", end="out")["out"].copy()
    return results


def hooks_and_batches():
    n = caffe.NetSpec()
    n.x, n.y = L.MemoryData(batch_size=1, channels=1, height=1, width=2, ntop=2)
    n.z = L.InnerProduct(n.x, num_output=1)
    n.loss = L.EuclideanLoss(n.z, n.y)
    written("net.prototxt", n.to_proto())
    settings = "net: 'net.prototxt' base_lr: 0.1 lr_policy: 'fixed' solver_mode: CPU"
    solver = caffe.SGDSolver(written("solver.prototxt", settings))
    net, calls, seen = seeded(solver.net), [], []
    data, labels = noise(0, 5, 1, 1, 2), np.arange(5, dtype="f").reshape(5, 1, 1, 1)
    net.set_input_arrays(data, labels)
    moments = net.before_forward, net.after_forward, net.before_backward, net.after_backward
    for number, add in enumerate(moments):
        add(lambda layer, number=number: calls.append((number, layer)))
    net.after_forward(lambda layer: layer == 1 and seen.append(net.blobs["z"].data.item()))
    net.forward()
    solver.step(2)
    labels += 10
    loss = net._forward(0, len(net.layers) - 1)
    return {"calls": np.array(calls), "seen": np.array(seen), "loss": np.array(loss)}


class Mask(caffe.Layer):
    """Gives the labels that it is to ignore another value, where they lie."""

    def setup(self, bottom, top):
        self.size = 1

    def reshape(self, bottom, top):
        top[0].reshape(self.size)

    def forward(self, bottom, top):
        bottom[0].data[bottom[0].data == 1] = 9

    def backward(self, top, propagate_down, bottom):
        pass


def writes():
    """Scripts write where Caffe happens to leave a blob alone, and solvers take the gradient."""
    n = caffe.NetSpec()
    n.x = L.DummyData(shape={"dim": [2, 3]}, data_filler={"value": 2})
    n.noise = L.DummyData(shape={"dim": [4]}, data_filler={"type": "gaussian"})
    n.label = source(3)
    n.mask = L.Python(n.label, module=__name__, layer="Mask")
    n.seen = L.Power(n.label, shift=1)
    n.y = L.InnerProduct(n.x, num_output=2)
    written("net.prototxt", "force_backward: true\n" + str(n.to_proto()))
    settings = "net: 'net.prototxt' base_lr: 0.1 lr_policy: 'fixed' solver_mode: CPU"
    solver = caffe.SGDSolver(written("solver.prototxt", settings))
    net, results = seeded(solver.net), {}
    results["constant"] = net.blobs["x"].data.copy()
    net.blobs["x"].reshape(4, 3)
    net.blobs["x"].data[...] = noise(0, 4, 3)
    net.blobs["label"].data[...] = 0, 1, 2
    results["seen"] = net.forward()["seen"].copy()
    net.blobs["x"].data[0] = 0
    net.blobs["y"].diff[...] = noise(1, 4, 2)
    solver.step(2)
    results["weights"] = net.params["y"][0].data.copy()
    starts = [None, "noise", "noise", None, None, "noise"]
    draws = {net.forward(start=start)["noise"].tobytes() for start in starts}
    results["draws"] = np.array(len(draws))
    net.layer_dict["mask"].size = 5
    net.reshape()
    results["size"] = np.array(net.blobs["mask"].count)
    return results


def maps():
    data = source(1, 1, 50, 50)
    wide = L.Convolution(data, kernel_size=[3, 5], stride=[1, 2], pad=[4, 7], dilation=2)
    pooled = L.Pooling(L.Dropout(L.LRN(L.PReLU(wide))), kernel_size=3, stride=2, pad=1)
    cropped = L.Crop(upsampled(pooled, 2), wide, crop_param={"offset": [1, 2]})
    beside = L.Scale(L.Convolution(data, kernel_size=4, stride=3))
    pairs = [(wide, data), (data, pooled), (cropped, data), (beside, cropped)]
    found = [coord_map.coord_map_from_to(*pair) for pair in pairs]
    return {"maps": np.array([np.hstack(each) for each in found])}


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows, columns, channels = pixels.shape
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBB3x", columns, rows, 8 * pixels.itemsize, kind)
    data = zlib.compress(b"".join(b"\0" + row.byteswap().tobytes() for row in pixels))
    chunks = map(chunk, [b"IHDR" + header, b"IDAT" + data, b"IEND"])
    Path("image.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return "image.png"


def images():
    pixels, results = np.random.RandomState(0).randint(0, 256, (23, 17, 4)).astype("u1"), {}
    for channels in 1, 2, 3, 4:
        image = pixels[:, :, :channels]
        for color in True, False:
            results[str((channels, color))] = caffe.io.load_image(png(image[:4, :5]), color)
        for order in range(6):
            for size in (5, 4), (30, 3):
                results[str((channels, order, size))] = caffe.io.resize_image(image, size, order)
    transformer = caffe.io.Transformer({"data": (1, 3, 7, 6)})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_channel_swap("data", (2, 1, 0))
    transformer.set_raw_scale("data", 255)
    transformer.set_mean("data", np.array([104.0, 117, 123]))
    results["preprocessed"] = transformer.preprocess("data", caffe.io.load_image(png(pixels)))
    results["deprocessed"] = transformer.deprocess("data", results["preprocessed"][None])
    vector = caffe.io.arraylist_to_blobprotovector_str([pixels[0], pixels[1, 0]])
    results["vector"] = caffe.io.blobprotovector_str_to_arraylist(vector)[1]

    n = caffe.NetSpec()
    n.data = source(4, 3, 6, 6)
    n.prob = L.Softmax(L.InnerProduct(n.data, num_output=3))
    opened(n).save("net.caffemodel")
    files, photo = ("net.prototxt", "net.caffemodel"), caffe.io.load_image("image.png")
    classifier = caffe.Classifier(*files, image_dims=(9, 8), raw_scale=4, channel_swap=(2, 1, 0))
    results["classified"] = classifier.predict([photo], oversample=False)
    detector = caffe.Detector(*files, raw_scale=4)
    results["window"] = detector.crop(photo, np.array([2, 3, 20, 12]))
    return results


CLIENTS = [fcn, gan, partial_passes, hooks_and_batches, writes, maps, images]
