"""Changes each field of a prototxt in turn, as the schema's descriptors list them."""

import re
from copy import deepcopy

from checker import Trial, silent_settings
from google.protobuf import text_format

# These messages have tests of their own, wherever they occur.
CHECKED_APART = {"NetParameter", "LayerParameter", "V1LayerParameter"}
FOR_THE_LOG = re.compile(r"display\w*|show_\w*|debug\w*|average_loss")


def other_values(field, value):
    if field.enum_type:
        return sorted({choice.number for choice in field.enum_type.values} - {value})
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, abs(value - 1), value + 2, value + 5]
    if isinstance(value, float):
        return [value / 2 if value > 0 else 0.5, value + 1]
    return [f"other/{value}"]


def add_block(message, field):
    block = getattr(message, field.name)
    block = block.add() if field.is_repeated else block
    block.SetInParent()
    for inner in block.DESCRIPTOR.fields:
        if inner.is_required:
            setattr(block, inner.name, inner.default_value)


def set_value(message, field, value):
    if field.is_repeated:
        getattr(message, field.name)[:1] = [value]
    else:
        setattr(message, field.name, value)


def value_of(message, field):
    value = getattr(message, field.name)
    if not field.is_repeated:
        return value
    blank = {field.CPPTYPE_STRING: "", field.CPPTYPE_BOOL: True, field.CPPTYPE_FLOAT: 0.0}
    return value[0] if value else blank.get(field.cpp_type, 0)


def trials_of_block(root, path, values, only=".*"):
    """The trials of the block that the fields in `path` lead to, and of the blocks inside it."""

    def copy():
        whole = block = deepcopy(root)
        for step in path:
            block = getattr(block, step.name)
            block = block[-1] if step.is_repeated else block
        return whole, block

    def setting(field):
        return ".".join(step.name for step in [*path, field])

    whole, block = copy()
    present = dict(block.ListFields())
    fields = [field for field in block.DESCRIPTOR.fields if re.fullmatch(only, field.name)]

    # Most of a layer's blocks are for other types, and one run can warn of them all.
    foreign = [f for f in fields if re.fullmatch(r"(?!\w*net_param)\w+_param", f.name)]
    foreign = [f for f in foreign if f.message_type and f not in present and f.name not in values]
    for field in foreign:
        add_block(block, field)
    with_foreign = str(whole)
    yield from (Trial(setting(field), with_foreign, must_warn=True) for field in foreign)

    for field in (field for field in fields if field not in foreign):
        whole, block = copy()
        is_for_log = bool(FOR_THE_LOG.fullmatch(field.name))
        if given := [v for end, v in values.items() if f".{setting(field)}".endswith(f".{end}")]:
            block.ClearField(field.name)
            text_format.Merge(f"{field.name}: {given[-1]}", block)
            yield Trial(setting(field), str(whole), is_for_log=is_for_log)
        elif not field.message_type:
            for value in other_values(field, value_of(block, field)):
                set_value(block, field, value)
                choice = field.enum_type.values_by_number[value].name if field.enum_type else ""
                yield Trial(setting(field), str(whole), choice, is_for_log=is_for_log)
        elif field not in present:
            add_block(block, field)
            yield Trial(setting(field), str(whole), must_warn=True)
        else:
            yield Trial(setting(field), None)
            if field.message_type.name not in CHECKED_APART:
                yield from trials_of_block(root, [*path, field], values)


def silent_fields(kind, examples, run, values, only=".*"):
    """Checks those fields of the message `kind` that match `only`, and all that is inside them.

    Where an example sets a field twice, the later value counts, so one can extend another.
    `values` has the fields for which `other_values` will not do, by the end of their path.
    """
    messages = [text_format.Merge(example, kind()) for example in examples]
    trials = {str(message): trials_of_block(message, [], values, only) for message in messages}
    return silent_settings(trials, run)
