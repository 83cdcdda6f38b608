"""Nets of common families at odd sizes, to show that the speed does not depend on the net."""

from collections.abc import Callable


class Builder:
    """Collects layers as prototxt. Each method returns the name of its top."""

    def __init__(self) -> None:
        self.layers = ['input: "data" input_shape { dim: [1, 3, 128, 128] }']

    def add(self, kind: str, bottoms: list[str], settings: str = "") -> str:
        name = f"{kind.lower()}{len(self.layers)}"
        wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms)
        self.layers.append(
            f'layer {{ name: "{name}" type: "{kind}" {wiring} top: "{name}" {settings} }}'
        )
        return name

    def in_place(self, kind: str, x: str, settings: str = "") -> str:
        name = self.add(kind, [x], settings)
        self.layers[-1] = self.layers[-1].replace(f'top: "{name}"', f'top: "{x}"')
        return x

    def conv(self, x: str, outputs: int, kernel: int, more: str = "") -> str:
        window = f"num_output: {outputs} kernel_size: {kernel} pad: {kernel // 2}"
        return self.add("Convolution", [x], f"convolution_param {{ {window} {more} }}")

    def relu(self, x: str) -> str:
        return self.in_place("ReLU", x)

    def norm(self, x: str) -> str:
        return self.in_place("Scale", self.add("BatchNorm", [x]), "scale_param { bias_term: true }")

    def block(self, x: str, outputs: int, kernel: int, more: str = "") -> str:
        return self.relu(self.norm(self.conv(x, outputs, kernel, f"bias_term: false {more}")))

    def pool(self, x: str, method: str = "MAX", window: str = "kernel_size: 2 stride: 2") -> str:
        return self.add("Pooling", [x], f"pooling_param {{ pool: {method} {window} }}")

    def dense(self, x: str, outputs: int) -> str:
        return self.add("InnerProduct", [x], f"inner_product_param {{ num_output: {outputs} }}")

    def classify(self, x: str) -> str:
        return self.dense(self.pool(x, "AVE", "global_pooling: true"), 100)


def plain_stack(net: Builder) -> str:
    x = "data"
    for width, depth in [(48, 2), (96, 2), (192, 3), (320, 3)]:
        for _ in range(depth):
            x = net.relu(net.conv(x, width, 3))
        x = net.pool(x)
    return net.dense(net.in_place("Dropout", net.relu(net.dense(x, 1000))), 100)


def encoder_decoder(net: Builder) -> str:
    x, skips = "data", []
    for width in [24, 48, 96]:
        skips.append((net.block(net.block(x, width, 3), width, 3), width))
        x = net.pool(skips[-1][0])
    x = net.block(net.block(x, 192, 3), 192, 3)
    for skip, width in reversed(skips):
        window = f"convolution_param {{ num_output: {width} kernel_size: 2 stride: 2 }}"
        x = net.add("Concat", [skip, net.relu(net.add("Deconvolution", [x], window))])
        x = net.block(net.block(x, width, 3), width, 3)
    return net.add("Interp", [net.conv(x, 5, 1)], "interp_param { zoom_factor: 2 }")


def dense_concatenation(net: Builder) -> str:
    x = net.pool(net.block("data", 48, 7, "stride: 2"), window="kernel_size: 3 stride: 2")
    width, growth = 48, 24
    for depth in [4, 8, 12]:
        if depth > 4:
            width //= 2
            x = net.pool(net.conv(net.relu(net.norm(x)), width, 1, "bias_term: false"), "AVE")
        for _ in range(depth):
            narrow = net.block(net.relu(net.norm(x)), 4 * growth, 1)
            x = net.add("Concat", [x, net.conv(narrow, growth, 3, "bias_term: false")])
            width += growth
    return net.classify(net.relu(net.norm(x)))


def many_groups(net: Builder) -> str:
    x = net.pool(net.block("data", 64, 7, "stride: 2"), window="kernel_size: 3 stride: 2")
    for width, stride in [(128, 1), (256, 2), (512, 2)]:
        shortcut = net.norm(net.conv(x, 2 * width, 1, f"stride: {stride} bias_term: false"))
        for step in [stride, 1]:
            grouped = net.block(net.block(x, width, 1), width, 3, f"group: 32 stride: {step}")
            branch = net.norm(net.conv(grouped, 2 * width, 1, "bias_term: false"))
            x = shortcut = net.relu(net.add("Eltwise", [shortcut, branch]))
    return net.classify(x)


def gated_mobile(net: Builder) -> str:
    def activated(x: str, outputs: int, kernel: int, more: str = "") -> str:
        x = net.norm(net.conv(x, outputs, kernel, f"bias_term: false {more}"))
        if outputs > 160:
            return net.in_place("Swish", x)
        return net.in_place("Clip", x, "clip_param { min: 0 max: 6 }")

    x, before = activated("data", 24, 3, "stride: 2"), 24
    for width, kernel in [(32, 3), (40, 5), (80, 3), (112, 5)]:
        for stride in [2, 1]:
            wide = 4 * before
            y = activated(activated(x, wide, 1), wide, kernel, f"group: {wide} stride: {stride}")
            squeezed = net.relu(net.dense(net.pool(y, "AVE", "global_pooling: true"), before))
            gate = net.in_place("Sigmoid", net.dense(squeezed, wide))
            y = net.add("Scale", [y, gate], "scale_param { axis: 0 }")
            y = net.norm(net.conv(y, width, 1, "bias_term: false"))
            x, before = net.add("Eltwise", [x, y]) if stride == 1 else y, width
    return net.classify(activated(x, 640, 1))


def prototxt(family: Callable[[Builder], str]) -> str:
    net = Builder()
    net.add("Softmax", [family(net)])
    return "\n".join(net.layers)
