"""Short ways to write nets."""

from pathlib import Path


def layer(kind, bottoms, name, settings="", tops=None):
    ends = [f'bottom: "{bottom}"' for bottom in bottoms.split()]
    ends += [f'top: "{top}"' for top in (tops or name).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} {settings} }}\n'


def feed(name, *sizes):
    return layer("Input", "", name, f"input_param {{ shape {{ dim: {list(sizes)} }} }}")


def ones(name, *sizes):
    block = f"shape {{ dim: {list(sizes)} }} data_filler {{ value: 1 }}"
    return layer("DummyData", "", name, f"dummy_data_param {{ {block} }}")


def conv(bottom, name, settings, kind="Convolution"):
    block = f'convolution_param {{ {settings} weight_filler {{ type: "xavier" }} }}'
    return layer(kind, bottom, name, block)


def dense(bottom, name, outputs, settings=""):
    block = f'num_output: {outputs} weight_filler {{ type: "xavier" }}'
    return layer("InnerProduct", bottom, name, f"inner_product_param {{ {block} }} {settings}")


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def append(path, text):
    Path(path).write_text(Path(path).read_text() + text)
