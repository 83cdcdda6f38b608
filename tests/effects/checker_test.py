"""The checker itself, on a made-up program."""

import pytest
from caffe.proto.caffe_pb2 import SPPParameter
from checker import Outcome, Trial, silent_settings
from fields import silent_fields
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format


def with_new_field(**field):
    """SPPParameter, in a schema where it has one more field."""
    schema = descriptor_pb2.FileDescriptorProto()
    SPPParameter.DESCRIPTOR.file.CopyToProto(schema)
    message = next(m for m in schema.message_type if m.name == "SPPParameter")
    message.field.add(name="novel", number=99, **field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("caffe.SPPParameter"))


def silent_in(kind, program):
    def run(text):
        return program(text_format.Parse(text, kind()))

    return silent_fields(kind, ["pyramid_height: 1"], run, {})


def knows_the_old_fields(spp):
    return Outcome((spp.pyramid_height, spp.pool))


@pytest.mark.parametrize("label", ["LABEL_OPTIONAL", "LABEL_REPEATED"])
@pytest.mark.parametrize("kind", ["TYPE_BOOL", "TYPE_UINT32", "TYPE_FLOAT", "TYPE_STRING"])
def test_a_new_field_is_found(kind, label):
    assert silent_in(with_new_field(type=kind, label=label), knows_the_old_fields) == ["novel"]


def test_a_new_block_is_found():
    kind = with_new_field(type="TYPE_MESSAGE", type_name="BlobShape")
    assert silent_in(kind, knows_the_old_fields) == ["novel"]


@pytest.mark.parametrize(
    ("response", "silent"),
    [
        ({"result": "another"}, []),
        ({"error": "novel is not supported"}, []),
        ({"warnings": ["novel has no effect here"]}, []),
        ({"warnings": ["something else is amiss"]}, ["novel"]),
        ({"log": ["novel is on"]}, ["novel"]),
    ],
)
def test_what_accounts_for_a_field(response, silent):
    def program(spp):
        return Outcome(**vars(knows_the_old_fields(spp)) | (response if spp.novel else {}))

    assert silent_in(with_new_field(type="TYPE_BOOL"), program) == silent


def test_an_enum_value_that_acts_as_another_is_found():
    def program(spp):
        return Outcome((spp.pyramid_height, spp.pool == spp.MAX))

    assert silent_in(SPPParameter, program) == ["pool STOCHASTIC"]


def test_a_warning_in_one_example_does_not_excuse_silence_in_another():
    examples = {line: [Trial("-novel", f"{line} -novel")] for line in ["one", "another"]}

    def run(line):
        return Outcome(warnings=["-novel has no effect"] * (line == "one -novel"))

    assert silent_settings(examples, run) == ["-novel"]


@pytest.mark.parametrize(
    ("complaint", "program"),
    [
        ("varies", lambda spp: Outcome(object())),
        ("listed as a hint", lambda spp: Outcome(str(spp))),
        (
            "but the result changes",
            lambda spp: Outcome(spp.pool, None, ["pool has no effect"] * spp.pool),
        ),
    ],
)
def test_false_evidence_is_rejected(complaint, program):
    with pytest.raises(AssertionError, match=complaint):
        silent_in(SPPParameter, program)
