#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

TEST(Fusion, AConvolutionWithoutGradientsTakesAnySubsetOfTheStages) {
  const std::string stages[] = {
      layer("BatchNorm", "y", "y"), layer("Scale", "y", "y", "scale_param { bias_term: true }"),
      layer("ReLU", "y", "y", "relu_param { negative_slope: 0.1 }"), layer("Eltwise", "x y", "y")};
  for (const char* window :
       {"kernel_size: 1", "kernel_size: 3 pad: 1", "kernel_size: 3 pad: 1 group: 16"}) {
    for (unsigned subset = 1; subset < 16; ++subset) {
      std::string text = input("x", {2, 16, 6, 7}) +
                         layer("Convolution", "x", "y",
                               concat("convolution_param { num_output: 16 ", window, " }"));
      for (unsigned i = 0; i < 4; ++i) {
        if ((subset >> i & 1) != 0)
          text += replaced(stages[i], "name: 'y'", concat("name: 'stage", i, "'"));
      }
      const auto run = [&](Passes passes) {
        Executor net(describe_text(text, NetPhase::kTest), test_context(passes), {});
        std::uint64_t seed = 0;
        for (const ParameterPointer& parameter : distinct_parameters(net.graph())) {
          Array values = random_array(parameter->values().shape, ++seed);
          if (parameter->kind == ParameterSpec::Kind::kStatistic) {
            for (float& value : values.values) value += 2;
          }
          write(net.device(), values.values, parameter->mutable_values());
        }
        net.set_input(0, random_array({2, 16, 6, 7}, 99));
        net.forward(0);
        return std::pair(net.read_blob(net.find("y")), net.plan().graph.nodes.size());
      };
      const auto [fused, nodes] = run(Passes::kOn);
      EXPECT_EQ(nodes, 2) << text;
      EXPECT_TRUE(close(fused, run(Passes::kOff).first)) << text;
    }
  }
}

}  // namespace
}  // namespace caffe::testing
