// Layers written in place and optimized, against the same net with distinct names and
// no graph passes.
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

struct Stage {
  std::string type, settings;
  bool takes_side = false;
};

std::vector<Stage> stages() {
  return {{"ReLU"},
          {"BatchNorm"},
          {"BatchNorm", "batch_norm_param { scale_bias: true }"},
          {"Scale", "scale_param { bias_term: true }"},
          {"Eltwise", "", true},
          {"Convolution", "convolution_param { num_output: 3 kernel_size: 3 pad: 1 }"},
          {"TanH"},
          {"Dropout"},
          {"Bias"},
          {"ReLU", "relu_param { negative_slope: -0.5 }"},
          {"BatchNorm", "batch_norm_param { use_global_stats: true }"},
          {"Eltwise", "eltwise_param { operation: PROD }", true},
          {"Eltwise", "eltwise_param { operation: MAX }", true},
          {"Eltwise", "eltwise_param { coeff: [2, -1] }", true},
          {"Deconvolution", "convolution_param { num_output: 3 kernel_size: 3 pad: 1 group: 3 }"},
          {"Pooling", "pooling_param { pool: MAX kernel_size: 3 pad: 1 }"},
          {"Pooling", "pooling_param { pool: AVE kernel_size: 3 pad: 1 }"},
          {"Softmax"},
          {"Concat"},
          {"Crop", "", true}};
}

// With `tapped`, a second loss also reads the value after the first stage.
std::string chain(const std::vector<Stage>& links, bool in_place, bool tapped) {
  const Shape shape{2, 3, 4, 5};
  std::string text =
      "force_backward: true\n" + input("x", shape) + input("side", shape) + input("label", {2}) +
      layer("Convolution", "x", "v", "convolution_param { num_output: 3 kernel_size: 1 }");
  std::string blob = "v";
  const auto add = [&](const std::string& name, const Stage& stage) {
    const std::string top = in_place ? blob : name;
    text += concat("layer { name: '", name, "' type: '", stage.type, "' bottom: '", blob, "' ",
                   stage.takes_side ? "bottom: 'side' " : "", "top: '", top, "' ", stage.settings,
                   " }\n");
    blob = top;
  };
  for (std::size_t i = 0; i < links.size(); ++i) {
    add(concat("stage", i), links[i]);
    if (tapped && i == 0) text += layer("TanH", blob, "tap", "loss_weight: 0.1");
  }
  add("scores", {"InnerProduct", "inner_product_param { num_output: 3 }"});
  return text + layer("SoftmaxWithLoss", blob + " label", "loss");
}

void expect_same_in_place(const std::vector<Stage>& links, bool tapped) {
  SCOPED_TRACE(chain(links, true, tapped));
  const auto results = [&](bool in_place, std::uint64_t perturbation) {
    TestNet net(chain(links, in_place, tapped), in_place ? Passes::kOn : Passes::kOff);
    net.randomize();
    return net.everything(perturbation);
  };
  expect_same_results(
      results(true, 0), results(false, 0), [&](std::uint64_t seed) { return results(false, seed); },
      1e-4);
}

TEST(InPlace, EveryPairOfLayers) {
  for (const Stage& first : stages()) {
    for (const Stage& second : stages()) {
      expect_same_in_place({first, second}, false);
      expect_same_in_place({first, second}, true);
    }
  }
}

TEST(InPlace, EveryOrderOfThreeOfTheFusableLayers) {
  std::vector<Stage> fusable = stages();
  fusable.resize(6);
  for (const Stage& first : fusable) {
    for (const Stage& second : fusable) {
      for (const Stage& third : fusable) expect_same_in_place({first, second, third}, false);
    }
  }
}

}  // namespace
}  // namespace caffe::testing
