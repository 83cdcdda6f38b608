"""Prints a net as a person would write it: a line for a layer's wiring, and one for each block."""

import textwrap

from caffe.proto import caffe_pb2
from google.protobuf.message import Message

WIDTH = 100
WIRING = "name", "type", "bottom", "top"


def fields(message: Message) -> list[tuple[str, str | Message]]:
    """Each as text, unless it is a message itself."""
    found: list[tuple[str, str | Message]] = []
    for field, value in message.ListFields():
        if field.message_type:
            items = [value] if isinstance(value, Message) else value
            found += [(field.name, item) for item in items]
        else:
            alone = type(message)(**{field.name: value})
            found += [(field.name, line.removesuffix(".0")) for line in str(alone).splitlines()]
    return found


def one_line(name: str, message: Message) -> str:
    parts = [p if isinstance(p, str) else one_line(field, p) for field, p in fields(message)]
    return " ".join([name, "{", *parts, "}"])


def block(name: str, message: Message, indent: str) -> list[str]:
    line = indent + one_line(name, message)
    # A layer's settings get a line of their own.
    if len(line) <= WIDTH and (indent or all(field in WIRING for field, _ in fields(message))):
        return [line]
    inner = indent + "  "
    lines: list[str] = []
    for _, text in fields(message):
        if isinstance(text, Message):
            continue
        if lines and len(f"{lines[-1]} {text}") <= WIDTH:
            lines[-1] += f" {text}"
        else:
            lines.append(inner + text)
    for field, part in fields(message):
        if isinstance(part, Message):
            lines += block(field, part, inner)
    return [f"{indent}{name} {{", *lines, f"{indent}}}"]


def print_net(net: caffe_pb2.NetParameter, about: str, headings: dict[int, str]) -> None:
    """`headings` are by the number of the layer that follows."""
    print(
        textwrap.fill(" ".join(about.split()), WIDTH, initial_indent="# ", subsequent_indent="# ")
    )
    print(f'name: "{net.name}"')
    for index, layer in enumerate(net.layer):
        if index in headings:
            print(f"\n# ---- {headings[index]}")
        if index in headings or "/" not in layer.name:
            print()
        print(*block("layer", layer, ""), sep="\n")
