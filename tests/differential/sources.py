"""Data layers, and the files that they read. Each function gives the fields of one layer."""

import io

import h5py
import lmdb
import numpy as np
from caffe.proto import caffe_pb2
from PIL import Image
from sides import Job


def pixels(dice, *shape):
    return np.random.default_rng(dice.getrandbits(32)).integers(0, 256, shape, np.uint8)


def picture(dice, rows, columns, mode, form):
    image = Image.fromarray(pixels(dice, rows, columns, 4))
    image = image.convert("RGB").convert(mode) if "A" not in mode else image.convert(mode)
    file = io.BytesIO()
    image.save(file, form)
    return file.getvalue()


def picture_kind(dice):
    """A mode and a format."""
    return dice.one(
        *((mode, "png") for mode in ("RGB", "RGB", "L", "RGBA", "P", "1", "LA")),
        *((mode, form) for mode in ("RGB", "L") for form in ("bmp", "ppm", "tiff")),
        ("L", "jpeg"),  # colours differ between JPEG libraries
    )


def image_list(case, rows, columns, same_size):
    dice = case.dice
    lines = []
    for index in range(dice.randint(1, 5)):
        mode, form = picture_kind(dice)
        name = f"{dice.one('', '', 'a b ', 'é')}{index}.{form}"
        size = (rows, columns) if same_size else (dice.randint(3, 12), dice.randint(3, 12))
        (case.folder / name).write_bytes(picture(dice, *size, mode, form))
        lines.append(f"{name} {dice.one(0, 1, 7, 7, 300, -1, '+1', '02', '3 ')}".rstrip())
    end = dice.one("\n", "\n", "\r\n")
    return case.write("list.txt", end.join(lines) + dice.one(end, ""))


def transform(case, channels, rows, columns):
    """Only what is not random in the TEST phase."""
    dice = case.dice
    settings = dice.some(scale=(1 / 255, -1, 2), crop_size=dice.randint(0, min(rows, columns)))
    if dice.chance(0.3):
        return settings | {"mean_file": case.write_blob("mean", [1, channels, rows, columns])}
    return settings | dice.some(mean_value=dice.numbers([dice.one(1, channels)]))


def data_layer(case, source, transform_param):
    settings = {"source": source, "backend": "LMDB", "batch_size": case.dice.randint(1, 4)}
    settings |= case.dice.some(0.2, prefetch=(1, 2))
    if case.dice.chance(0.15):  # where the first Caffes had these
        moved = transform_param.keys() & {"scale", "crop_size", "mean_file"}
        settings |= {name: transform_param.pop(name) for name in sorted(moved)}
    top = case.dice.one(["data", "label"], ["data", "label"], ["data"])
    return {"type": "Data", "top": top, "data_param": settings, "transform_param": transform_param}


def database(case):
    dice = case.dice
    channels, rows, columns = dice.one(1, 2, 3, 3, 4, 600), dice.randint(1, 5), dice.randint(1, 5)
    form = dice.one("bytes", "floats", "encoded")
    kind, forced = picture_kind(dice), {}
    if form == "encoded":
        forced = dice.some(0.3, force_color=True) or dice.some(0.3, force_gray=True)
        channels = 1 if "force_gray" in forced else 3
    with lmdb.open(str(case.folder / "lmdb")) as store, store.begin(write=True) as records:
        for index in range(dice.randint(1, 6)):
            datum = caffe_pb2.Datum(**dice.some(0.9, label=(0, 1, -3, 1000)))
            if form == "encoded":
                datum.encoded, datum.data = True, picture(dice, rows, columns, *kind)
            else:
                datum.channels, datum.height, datum.width = shape = [channels, rows, columns]
                if form == "bytes":
                    datum.data = pixels(dice, *shape).tobytes()
                else:
                    datum.float_data[:] = dice.numbers(shape)
            key = dice.one(b"%d" % (index * 7), b"%08d_x" % index, bytes([255 - index, 0]))
            records.put(key, datum.SerializeToString())
    return data_layer(case, "../lmdb", transform(case, channels, rows, columns) | forced)


def converted(case):
    """Each Caffe converts a list, and then reads the other's database and mean."""
    dice = case.dice
    rows, columns, resizes = dice.randint(2, 9), dice.randint(2, 9), dice.chance(0.4)
    flags = [flag for flag in ("--gray", "--check_size") if dice.chance(0.3)]
    flags += dice.one([], [], ["--encode_type=png"], ["--encoded", "--encode_type=png"])
    if resizes:
        flags += [f"--resize_height={rows}", f"--resize_width={columns}"]
    images = image_list(case, rows, columns, same_size=not resizes)
    case.jobs.append(Job("tool", {"words": ["convert_imageset", *flags, "../", images, "lmdb"]}))
    case.jobs.append(Job("tool", {"words": ["compute_image_mean", "lmdb", "mean"]}))
    return data_layer(case, "theirs/lmdb", dice.some(mean_file="theirs/mean"))


def images(case):
    dice = case.dice
    rows, columns, resizes = dice.randint(1, 9), dice.randint(1, 9), dice.chance(0.5)
    settings = {"source": image_list(case, rows, columns, not resizes), "root_folder": "../"}
    settings |= dice.some(batch_size=(1, 2, 7), is_color=(True, False))
    if resizes:
        settings |= {"new_height": rows, "new_width": columns}
    channels = 3 if settings.get("is_color", True) else 1
    layer = {"type": "ImageData", "top": ["data", "label"], "image_data_param": settings}
    return layer | {"transform_param": transform(case, channels, rows, columns)}


def hdf5(case):
    dice = case.dice
    shapes = {top: dice.shape()[:4] for top in ["data", "label", "group/x"][: dice.randint(1, 3)]}
    names = [f"{index}.h5" for index in range(dice.randint(1, 3))]
    for name in names:
        rows = dice.randint(1, 4)
        with h5py.File(case.folder / name, "w") as file:
            for top, shape in shapes.items():
                values = pixels(dice, rows, *shape) * 0.75
                values = values.astype(dice.one("f4", "f4", "f8", ">f4", "i4", "u1", "i8", "f2"))
                file.create_dataset(top, data=values, **dice.some(0.3, compression="gzip"))
    source = case.write("files.txt", dice.one("\n", "\r\n", " ").join(f"../{x}" for x in names))
    settings = {"source": source, "batch_size": dice.randint(1, 5)}
    return {"type": "HDF5Data", "top": list(shapes), "hdf5_data_param": settings}


def hdf5_output(case):
    """Each Caffe writes a batch, and then reads the other's."""
    dice, tops = case.dice, ["data", "label"]
    shapes = [[2, *dice.shape()[:3]] for _ in tops]
    net = caffe_pb2.NetParameter(input=tops, input_shape=[{"dim": shape} for shape in shapes])
    net.layer.add(type="HDF5Output", bottom=tops, hdf5_output_param={"file_name": "batch.h5"})
    inputs = dict(zip(tops, map(dice.numbers, shapes), strict=True))
    model = case.write("writer.prototxt", net)
    case.jobs.append(Job("net", {"model": model, "phase": "TEST"}, inputs))
    settings = {"source": case.write("files.txt", "theirs/batch.h5"), "batch_size": 3}
    return {"type": "HDF5Data", "top": tops, "hdf5_data_param": settings}


def memory(case):
    dice = case.dice
    sizes = {name: dice.randint(1, 3) for name in ("batch_size", "channels", "height", "width")}
    batch, *shape = sizes.values()
    samples = batch * dice.randint(1, 3)
    np.save(case.folder / "data.npy", pixels(dice, samples, *shape).astype("f4"))
    np.save(case.folder / "labels.npy", pixels(dice, samples, 1, 1, 1).astype("f4"))
    return {"type": "MemoryData", "top": ["data", "label"], "memory_data_param": sizes}


SOURCES = [database, database, database, converted, images, images, hdf5, hdf5_output, memory]


def stream_inputs(case, net):
    """Replaces Input layers by HDF5Data, whose three batches are their values in other orders."""
    for layer in net.message.layer:
        if layer.type != "Input" or not (shape := layer.input_param.shape[0].dim):
            continue
        name = layer.top[0]
        values = net.inputs[name]
        batches = [case.dice.sample(values, len(values)) for _ in range(3)]
        with h5py.File(case.folder / f"{name}.h5", "w") as file:
            file[name] = np.array(batches, "f4").reshape(-1, *shape[1:])
        layer.type = "HDF5Data"
        layer.hdf5_data_param.source = case.write(f"{name}.txt", f"../{name}.h5")
        layer.hdf5_data_param.batch_size = shape[0]
        layer.ClearField("input_param")
