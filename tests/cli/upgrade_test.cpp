#include "cli/project.hpp"
#include "format/net_description.hpp"
#include "format/stored.hpp"

namespace caffe::testing {
namespace {

class Legacy : public Project {
 protected:
  /// With single spaces for all white space.
  static std::string upgraded(const std::string& tool, const std::string& text) {
    write_file("old", text);
    succeed(tool + " old new");
    return succeed("tr -s ' \\n' ' ' <new");
  }
};

TEST_F(Legacy, V1LayersAndInputs) {
  EXPECT_EQ(
      upgraded("upgrade_net_proto_text", R"(input: "x" input_dim: [1, 2, 3, 4]
layers { name: "d" type: IMAGE_DATA top: "d" image_data_param { source: "s" scale: 0.5 mirror: true } }
layers { name: "f" type: INNER_PRODUCT bottom: "x" param: "w" blobs_lr: [1, 2] weight_decay: 0 include { phase: TEST } }
layers { type: SOFTMAX_LOSS } layers { type: IM2COL })"),
      R"(layer { name: "input" type: "Input" top: "x" input_param { shape { dim: 1 dim: 2 dim: 3 dim: 4 } } } )"
      R"(layer { name: "d" type: "ImageData" top: "d" transform_param { scale: 0.5 mirror: true } image_data_param { source: "s" } } )"
      R"(layer { name: "f" type: "InnerProduct" bottom: "x" param { name: "w" lr_mult: 1 decay_mult: 0 } param { lr_mult: 2 } include { phase: TEST } } )"
      R"(layer { type: "SoftmaxWithLoss" } layer { type: "Im2col" } )");
}

TEST_F(Legacy, V0PaddingMergesIntoTheNextLayer) {
  EXPECT_EQ(
      upgraded("upgrade_net_proto_text",
               R"(layers { layer { name: "p" type: "padding" pad: 2 } bottom: "x" top: "p" }
layers { layer { name: "c" type: "conv" num_output: 4 kernelsize: 5 weight_filler { type: "xavier" } blobs_lr: 3 } bottom: "p" top: "c" })"),
      R"(layer { name: "c" type: "Convolution" bottom: "x" top: "c" param { lr_mult: 3 } )"
      R"(convolution_param { num_output: 4 pad: 2 kernel_size: 5 weight_filler { type: "xavier" } } } )");
}

TEST_F(Legacy, SolversAndFilesThatNeedNothing) {
  EXPECT_EQ(upgraded("upgrade_solver_proto_text", "solver_type: RMSPROP base_lr: 1"),
            "base_lr: 1 type: \"RMSProp\" ");
  EXPECT_EQ(upgraded("upgrade_net_proto_text", "# kept\nlayer { name: 'a' }"),
            "# kept layer { name: 'a' }");
}

TEST_F(Legacy, ErrorsPointAtTheLinesAsWritten) {
  const std::string header = "input: 'x' input_dim: [1, 3, 4, 4]\n";
  write_file("old", header +
                        "layers {\n name: 'c' type: CONVOLUTION bottom: 'x' top: 'c'\n "
                        "convolution_param { num_output: 2 kernel_size: 1\n group: 2 } }");
  expect_refusal("caffe time -model old", {"old:5", "layer \"c\"", "group 2"});
  write_file("old", header + "layer { name: 'a' }\nlayers { name: 'b' }");
  expect_refusal("caffe time -model old", {"old:3", "mix"});
}

TEST_F(Legacy, AV1CaffemodelKeepsItsWeights) {
  SKIP_WITHOUT_SHARED();
  succeed(R"(upgrade_net_proto_binary "$SHARED/models/cifar10_v1/weights.caffemodel" new)");
  const Caffemodel before = read_caffemodel(shared_path("models/cifar10_v1/weights.caffemodel"));
  const Caffemodel after = read_caffemodel("new");
  ASSERT_EQ(after.layers.size(), before.layers.size());
  for (std::size_t i = 0; i < after.layers.size(); ++i) {
    EXPECT_NE(after.layers[i].type, "");
    EXPECT_TRUE(std::ranges::equal(after.layers[i].blobs, before.layers[i].blobs, {},
                                   &Array::values, &Array::values));
  }
}

}  // namespace
}  // namespace caffe::testing
