#include "core/rng.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

void expect_one_convolution(const std::string& layers, const std::string& top) {
  const std::string text = input("x", {2, 16, 6, 7}) + layers;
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
    return std::pair(net.read_blob(net.find(top)), net.plan().graph.nodes.size());
  };
  const auto [fused, nodes] = run(Passes::kOn);
  EXPECT_EQ(nodes, 2) << text;
  EXPECT_TRUE(close(fused, run(Passes::kOff).first)) << text;
}

TEST(Fusion, AConvolutionWithoutGradientsTakesAnySubsetOfTheStages) {
  const std::string stages[] = {
      layer("BatchNorm", "y", "y"), layer("Scale", "y", "y", "scale_param { bias_term: true }"),
      layer("ReLU", "y", "y", "relu_param { negative_slope: 0.1 }"), layer("Eltwise", "x y", "y")};
  for (const char* window :
       {"kernel_size: 1", "kernel_size: 3 pad: 1", "kernel_size: 3 pad: 1 group: 16"}) {
    for (unsigned subset = 1; subset < 16; ++subset) {
      std::string text = layer("Convolution", "x", "y",
                               concat("convolution_param { num_output: 16 ", window, " }"));
      for (unsigned i = 0; i < 4; ++i) {
        if ((subset >> i & 1) != 0)
          text += replaced(stages[i], "name: 'y'", concat("name: 'stage", i, "'"));
      }
      expect_one_convolution(text, "y");
    }
  }
}

TEST(Fusion, AConvolutionWithoutGradientsTakesClipOrPrelu) {
  for (const std::string& before : {layer("Scale", "y", "y"), layer("BatchNorm", "y", "y")}) {
    for (const std::string& activation :
         {layer("Clip", "y", "z", "clip_param { min: -0.2 max: 0.3 }"), layer("ReLU6", "y", "z"),
          layer("PReLU", "y", "z")}) {
      expect_one_convolution(
          layer("Convolution", "x", "y", "convolution_param { num_output: 16 kernel_size: 1 }") +
              replaced(before, "name: 'y'", "name: 'before'") + activation +
              layer("Eltwise", "x z", "sum"),
          "sum");
    }
  }
}

std::string convolution(const std::string& x, const std::string& y, const std::string& window) {
  return layer("Convolution", x, y, concat("convolution_param { num_output: 8 ", window, " }"));
}

// The blocks of residual, pre-activated, densely connected and plain nets, in any order.
std::string random_blocks(Rng& rng) {
  std::string text = input("x", {2, 8, 7, 9});
  std::vector<std::string> blobs{"x"};
  const auto add = [&](const std::string& type, const std::string& more,
                       const std::string& settings) {
    blobs.push_back(concat("v", blobs.size()));
    text += layer(type, blobs.end()[-2] + more, blobs.back(), settings);
  };
  const auto sometimes = [&] { return rng.pick(0, 2) > 0; };
  const auto relu = [&] {
    const int kind = rng.pick(0, 8);
    if (kind == 0) add("Clip", "", "clip_param { min: -0.4 max: 0.5 }");
    if (kind == 1) add("PReLU", "", "");
    if (kind > 3)
      add("ReLU", "",
          concat("relu_param { negative_slope: ", rng.choose<double>({0, 0, 0.1, -0.1}), " }"));
  };
  std::vector<std::string> shortcuts{"x"};
  for (int block = 0; block < 4; ++block) {
    const auto shortcut = " " + rng.choose<std::string>(shortcuts);
    if (!sometimes()) add("Concat", shortcut, "");
    const auto window = rng.choose<std::string>(
        {"kernel_size: 1", "kernel_size: 3 pad: 1", "kernel_size: 3 pad: 1 group: 8"});
    add(rng.pick(0, 5) > 0 ? "Convolution" : "Deconvolution", "",
        concat("convolution_param { num_output: 8 ", window, " }"));
    if (!sometimes()) relu();
    if (sometimes()) {
      add("BatchNorm", "",
          concat("batch_norm_param { eps: 0.3 use_global_stats: ", !sometimes(), " }"));
      if (sometimes()) add("Scale", "", "scale_param { bias_term: true }");
    }
    if (!sometimes()) add("Eltwise", shortcut, "");
    relu();
    if (rng.pick(0, 5) == 0)
      add("Pooling", "", "pooling_param { pool: AVE kernel_size: 3 pad: 1 }");
    shortcuts.push_back(blobs.back());
  }
  return text;
}

void expect_same_without_passes(const std::string& text) {
  SCOPED_TRACE(text);
  const auto results = [&](Passes passes, std::uint64_t perturbation) {
    TestNet net(text, passes);
    net.randomize();
    return net.everything(perturbation);
  };
  expect_same_results(results(Passes::kOn, 0), results(Passes::kOff, 0),
                      [&](std::uint64_t seed) { return results(Passes::kOff, seed); });
}

TEST(Fusion, TrainingGivesTheSameWithAndWithoutIt) {
  Rng rng(Random(1));
  for (int trial = 0; trial < 60 && !HasFailure(); ++trial)
    expect_same_without_passes("force_backward: true\n" + random_blocks(rng));
}

TEST(Fusion, CurvesJoinConvolutionsAndBatchNorm) {
  const char* windows[] = {"kernel_size: 1", "kernel_size: 3 pad: 1",
                           "kernel_size: 3 pad: 1 group: 8"};
  for (const std::string& curve : {layer("Swish", "b", "c"), layer("HardSwish", "b", "c"),
                                   layer("GELU", "b", "c"), layer("Mish", "b", "c")}) {
    for (const char* window : windows) {
      expect_one_convolution(layer("Convolution", "x", "a",
                                   concat("convolution_param { num_output: 16 ", window, " }")) +
                                 layer("BatchNorm", "a", "b") + curve +
                                 layer("Eltwise", "x c", "y"),
                             "y");
    }
    const std::string start =
        "force_backward: true\n" + input("x", {2, 8, 7, 9}) + convolution("x", "a", windows[0]);
    for (const std::string& end :
         {convolution("c", "y", windows[0]), convolution("c", "y", windows[2]),
          layer("Eltwise", "x c", "y")}) {
      const std::string text = concat(
          start, layer("BatchNorm", "a", "b", "batch_norm_param { scale_bias: true }"), curve, end);
      expect_same_without_passes(text);
      const TestNet net(text);
      for (const Node& node : net.plan().graph.nodes) EXPECT_NE(node.spec.name, "c") << text;
    }
    // Neither a curve nor a ReLU after a sum may be taken for the other.
    expect_same_without_passes(concat(start, layer("Eltwise", "x a", "b"), curve));
  }
}

TEST(Fusion, GatesAndMvnStayChannelsLast) {
  const std::string start = "force_backward: true\n" + input("x", {3, 8, 5, 7}) +
                            input("gate", {3, 8}) + convolution("x", "a", "kernel_size: 1") +
                            convolution("a", "b", "kernel_size: 1");
  for (const std::string& middle :
       {layer("Scale", "b gate", "c", "scale_param { axis: 0 bias_term: true }"),
        layer("Bias", "b gate", "c", "bias_param { axis: 0 }"),
        layer("Scale", "b", "c", "scale_param { axis: 2 }"),
        layer("Axpy", "gate b a", "sum") + layer("ReLU", "sum", "c"), layer("MVN", "b", "c"),
        layer("MVN", "b", "c", "mvn_param { across_channels: true }"),
        layer("Reduce", "b", "mean", "reduce_param { axis: 1 }") +
            layer("Broadcast", "mean b", "c"),
        layer("LayerNorm", "b", "c", "layer_norm_param { axis: 1 }"),
        layer("GroupNorm", "b", "c")}) {
    const std::string text =
        start + middle + convolution("c", "y", "kernel_size: 1 bias_term: false");
    expect_same_without_passes(text);
    const TestNet net(text);
    for (const Node& node : net.plan().graph.nodes)
      EXPECT_TRUE(node.bottoms.empty() || node.layout == Layout::kChannelsLast) << node.spec.name;
  }
}

TEST(Fusion, BranchesAreStoredInTheirConcat) {
  const auto branch = [](const std::string& name, const std::string& window,
                         const std::string& relu) {
    return convolution("x", name, window) +
           (relu.empty() ? ""
                         : layer("ReLU", name, name + "r",
                                 concat("relu_param { negative_slope: ", relu, " }")));
  };
  const std::string first =
      "force_backward: true\n" + input("x", {2, 8, 9, 11}) + branch("a", "kernel_size: 1", "0");
  for (const auto& [rest, placed] :
       {std::pair(branch("b", "kernel_size: 3 pad: 1", "0") + layer("Concat", "ar br", "c"), 2),
        {branch("b", "kernel_size: 3 pad: 1 group: 8", "") + layer("Concat", "x b ar", "c"), 1},
        {branch("b", "kernel_size: 1", "0.1") + layer("Concat", "ar br", "c"), 0}}) {
    for (const std::string& end : {std::string(), convolution("c", "y", "kernel_size: 1")}) {
      const std::string text = concat(first, rest, end);
      expect_same_without_passes(text);
      const TestNet net(text);
      EXPECT_EQ(
          std::ranges::count_if(net.plan().graph.values,
                                [](const Value& value) { return value.placement.has_value(); }),
          test_options(1).gpu ? 0 : placed)
          << text;
    }
  }
}

TEST(Fusion, InPlaceLayersHaveShortcutsWhereEveryBlobIsShown) {
  NetContext context = test_context();
  context.access = Access::kEverything;
  const std::string text = input("x", {2, 8, 7, 9}) + convolution("x", "a", "kernel_size: 1") +
                           replaced(layer("Scale", "a", "a"), "name: 'a'", "name: 'scale'") +
                           replaced(layer("ReLU", "a", "a"), "name: 'a'", "name: 'relu'") +
                           layer("ReLU", "a", "b");
  const TestNet net(text, context);
  const Plan& plan = net.plan();
  ASSERT_THAT(plan.shortcuts, ::testing::SizeIs(1));
  const auto& [begin, shortcut] = *plan.shortcuts.begin();
  EXPECT_EQ(shortcut.end - begin, 3);
  EXPECT_EQ(plan.slots[plan.steps[begin].result()].offset,
            plan.slots[shortcut.step.result()].offset);
  EXPECT_THAT(TestNet("force_backward: true\n" + text, context).plan().shortcuts,
              ::testing::IsEmpty());
}

TEST(Fusion, AResidualBlockTrainsInThreeNodes) {
  if (test_options(1).gpu) GTEST_SKIP() << "cuDNN takes no prologue";
  const TestNet net("force_backward: true\n" + input("x", {2, 8, 7, 9}) +
                    convolution("x", "a", "kernel_size: 1") + layer("BatchNorm", "a", "b") +
                    layer("ReLU", "b", "c") + convolution("c", "d", "kernel_size: 3 pad: 1") +
                    layer("BatchNorm", "d", "e") + layer("Eltwise", "x e", "f") +
                    layer("ReLU", "f", "y"));
  std::vector<std::string> nodes;
  for (const Node& node : net.plan().graph.nodes)
    nodes.push_back(concat(node.spec.name, "+", node.fused.size(), " ", node.bottoms.size(), ">",
                           node.tops.size()));
  EXPECT_THAT(nodes, ElementsAre("x+0 0>1", "a+0 1>2", "d+2 2>2", "e+2 3>1"));
}

}  // namespace
}  // namespace caffe::testing
