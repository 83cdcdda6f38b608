"""ONNX files as people have them, and as they go wrong."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import Graph, assert_matches, convert, expected, forward, noise, refusal, run


@pytest.fixture
def g():
    graph = Graph(1, 3, 6, 6)
    graph.y = graph.Relu(graph.conv(graph.x, 3, 4, name="conv"), name="y")
    graph.save(graph.y)
    return graph


def save_externally(model):
    onnx.save(model, "model.onnx", save_as_external_data=True, location="w.data", size_threshold=0)


def test_external_data_is_found_from_any_folder(g):
    save_externally(g.model(g.y))
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    run("convert -model ../model.onnx -to doppio -output ../net")
    os.chdir("..")
    assert_matches(g.shape)


def test_faults_of_external_data(g):
    save_externally(g.model(g.y))
    os.truncate("w.data", 100)
    assert '"w.data", is cut short' in refusal()
    os.remove("w.data")
    assert "keep that file beside the model" in refusal()
    model = onnx.load("model.onnx", load_external_data=False)
    for outside in ("../w.data", "inner/../../w.data", str(Path("w.data").resolve())):
        model.graph.initializer[0].external_data[0].value = outside
        Path("model.onnx").write_bytes(model.SerializeToString())
        assert "must be in the model's folder" in refusal()


def test_untidy_files_give_the_same_net(g):
    wanted = expected(x := noise(*g.shape))["y"]
    model = g.model(g.y)
    model.ir_version, model.opset_import[0].version = 99, 99
    model.graph.node.reverse()
    model.graph.node.append(helper.make_node("Unheard", ["y"], ["unused"], domain="theirs"))
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(helper.make_tensor(tensor.name, 11, values.shape, values.ravel()))
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 11, values.shape))
    Path("MODEL.ONNX").write_bytes(model.SerializeToString())
    run("convert -model MODEL.ONNX -to doppio -output net")
    np.testing.assert_allclose(forward(x)["y"], wanted, atol=1e-5)


def test_half_precision_weights():
    g = Graph(2, 3)
    g.save(g.Mul(g.x, g.Cast(np.float16([0.1, -3, 6e-8]), to=1)))
    convert()
    assert_matches(g.shape)


def test_local_functions_and_branches():
    g = Graph(2, 3)
    slope = helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT)
    slope.ref_attr_name = "slope"
    body = [helper.make_node("Neg", ["a"], ["b"]), helper.make_node("LeakyRelu", ["b"], ["c"])]
    body[1].attribute.append(slope)
    y = g.Flip(g.Flip(g.x, domain="local", slope=0.5), domain="local", slope=0.1)

    def branch(kind):
        result = helper.make_tensor_value_info(kind, 1, None)
        return helper.make_graph([helper.make_node(kind, [y], [kind])], kind, [], [result])

    is_wide = g.Greater(g.size(g.x, 1), [2])
    model = g.model(g.If(is_wide, then_branch=branch("Exp"), else_branch=branch("Sin")))
    sets = list(model.opset_import)
    model.functions.append(
        helper.make_function("local", "Flip", ["a"], ["c"], body, sets, ["slope"])
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(model, "model.onnx")
    convert()
    assert_matches(g.shape)

    model.functions[0].node[0].CopyFrom(helper.make_node("Flip", ["a"], ["b"], domain="local"))
    onnx.save(model, "model.onnx")
    assert "nested more than 16 deep" in convert(status=1)


def test_defaults_and_overloads_of_functions():
    g = Graph(2, 3)
    model = g.model(g.Bend(g.x, domain="local", overload="LeakyRelu"))
    for kind in "LeakyRelu", "Elu":
        body = helper.make_node(kind, ["a"], ["b"])
        body.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
        function = helper.make_function("local", "Bend", ["a"], ["b"], [body], model.opset_import)
        function.overload = kind
        function.attribute_proto.append(helper.make_attribute("slope", 0.5))
        model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(model, "model.onnx")
    convert()
    np.testing.assert_array_equal(forward(x := noise(2, 3)).popitem()[1], np.maximum(x, x / 2))


def test_a_file_that_is_cut_short_anywhere(g):
    whole = Path("model.onnx").read_bytes()
    ends = {*range(0, len(whole), 37), 2, len(whole) - 6, len(whole) - 1}
    for end in ends:
        Path("model.onnx").write_bytes(whole[:end])
        assert re.fullmatch(r"error: model.onnx: .*(cut short|empty).*\n", refusal())


def resize_weights(model):
    model.graph.initializer[0].dims[0] = 5


def swap_weights(model):
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(noise(4, 2, 3, 3), "constant0"))


def spoil_weights(model):
    values = np.full(4, np.nan, "f")
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(values, "constant1"))


def misdeclare(model):
    model.graph.value_info.append(helper.make_tensor_value_info("conv", 1, [1, 4, 3, 3]))


def rewire(name):
    def change(model):
        model.graph.node[0].input[0] = name

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (resize_weights, 'tensor "constant0": its shape is 5x3x3x3, but it holds 108 values'),
        (swap_weights, "(Conv): its input needs weights of shape 4x3x3x3, but they are 4x2x3x3"),
        (spoil_weights, 'node "conv" (Conv): its weights hold NaN or infinite values'),
        (misdeclare, 'declares "conv" to be 1x4x3x3, but it comes out as 1x4x6x6'),
        (rewire("z"), 'node "conv" (Conv): it reads "z", which nothing makes'),
        (rewire("y"), "depends on a cycle"),
        (lambda model: model.graph.node.pop(), 'nothing makes the output "y"'),
        (lambda model: model.graph.node.append(model.graph.node[1]), 'two tensors are named "y"'),
    ],
)
def test_an_inconsistent_model_gets_one_message(g, change, message):
    change(model := g.model(g.y))
    onnx.save(model, "model.onnx")
    said = refusal()
    assert message in said
    assert said.startswith("error: model.onnx: ")
    assert said.count("\n") == 1


def test_a_small_file_cannot_ask_for_all_memory():
    g = Graph(1)
    g.save(g.Add(g.x, g.Range(0.0, 1e11, 1.0)))
    assert "the limit for a file of its size" in refusal()


def test_weights_may_be_filled_with_one_number():
    g = Graph(1, 4200)
    g.save(g.MatMul(g.x, g.ConstantOfShape([4200, 4200])))
    assert "17,640,000" in run("summary -model model.onnx")


def test_all_the_nodes_that_cannot_be_imported_are_listed_and_can_be_cut_off(g):
    wave = g.Sin(g.y, name="wave")
    g.save(g.NonZero(wave, name="where"), g.Conv(g.y, g.y, name="match"))
    message = refusal()
    assert "3 nodes cannot be imported" in message
    for name in ('"wave" (Sin)', '"where" (NonZero)', '"match" (Conv): its weight tensor must be'):
        assert name in message
    assert 'did you mean "conv"' in refusal("-blobs conw")
    convert("-blobs conv,y")
    assert forward(noise(*g.shape)).keys() == {"conv", "y"}


def test_test_data_beside_the_model_is_checked(g):
    os.mkdir("test_data_set_0")
    onnx.save_tensor(numpy_helper.from_array(x := noise(*g.shape)), "test_data_set_0/input_0.pb")
    for error, verdict in ((0, "the outputs agree"), (1, "the outputs differ")):
        y = numpy_helper.from_array(expected(x)["y"] + error)
        onnx.save_tensor(y, "test_data_set_0/output_0.pb")
        assert verdict in convert()
