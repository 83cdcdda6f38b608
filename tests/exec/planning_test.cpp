#include "graph/passes.hpp"
#include "support/test_net.hpp"
#include "transform/synthetic_data.hpp"

namespace caffe::testing {
namespace {

Executor synthetic_model(const std::string& path, const Shape& images, Passes passes) {
  const NetDescription net = describe_net(read_net(path), {NetPhase::kTrain});
  return {with_synthetic_data(net, images), test_context(passes), {.backward = true}};
}

Index count_steps(const Plan& plan, Step::Kind kind) {
  return std::ranges::count(plan.steps, kind, &Step::kind);
}

TEST(Planning, TheReferenceNetIsFusedAndChangesLayoutOnlyAtItsInput) {
  const Executor net = synthetic_model(source_path("models/reference/train_val.prototxt"),
                                       {2, 3, 72, 72}, Passes::kOn);
  Graph graph = net.graph();
  for (const GraphPass& pass : test_context().passes) pass(graph);
  for (const Node& node : graph.nodes)
    EXPECT_THAT(node.spec.type, Not(::testing::AnyOf("ReLU", "Eltwise")));
  EXPECT_EQ(count_steps(schedule(graph), Step::Kind::kRelayout), 1);
}

TEST(Planning, EveryModelGivesTheSameWithoutGraphPasses) {
  const Shape images{3, 3, 48, 32};
  for (const auto& model : model_prototxts()) {
    SCOPED_TRACE(model.first);
    const auto results = [&](Passes passes, std::uint64_t perturbation) {
      Executor net(with_synthetic_data(describe_text(model.second), images), test_context(passes),
                   {.backward = true});
      net.set_input(0, random_array(images, 1));
      if (net.graph().nodes[1].spec.type == "Bias") {  // which expects pixel values
        Array pixels = net.read_blob(0);
        for (float& value : pixels.values) value = 128 + 128 * value;
        net.set_input(0, pixels);
      }
      perturb_last_bits(net, perturbation);
      net.forward(0);
      std::vector<Array> arrays{{Shape(), {static_cast<float>(net.collect_loss())}}};
      net.update_statistics();
      net.backward();
      for (const Node& node : net.graph().nodes) {
        for (const ParameterPointer& p : node.params)
          arrays.push_back(read(net.device(), p->gradient ? p->gradient : p->values()));
      }
      return arrays;
    };
    expect_same_results(
        results(Passes::kOn, 0), results(Passes::kOff, 0),
        [&](std::uint64_t seed) { return results(Passes::kOff, seed); }, 1e-4);
  }
}

TEST(Planning, WithoutGradientsConvolutionsTakeOverWhatFollows) {
  const auto convolution = [](const char* x, const char* y, const char* settings) {
    return layer("Convolution", x, y,
                 concat("convolution_param { num_output: 8 weight_filler { type: 'xavier' } ",
                        settings, " }"));
  };
  const std::string text =
      input("x", {2, 8, 13, 14}) + convolution("x", "a", "kernel_size: 3 pad: 1") +
      layer("BatchNorm", "a", "b") + layer("Scale", "b", "c", "scale_param { bias_term: true }") +
      layer("ReLU", "c", "d") + layer("Eltwise", "x d", "e") +
      convolution("e", "f", "kernel_size: 3 group: 8") +
      layer("ReLU", "f", "g", "relu_param { negative_slope: 0.5 }") +
      convolution("g", "h", "kernel_size: 1 bias_term: false") + layer("BatchNorm", "h", "y");
  const auto result = [&](Passes passes, std::size_t expected_nodes) {
    TestNet net(
        text + layer("ArgMax", "y", "z", "argmax_param { axis: 1 top_k: 8 out_max_val: true }"),
        passes, NetPhase::kTest);
    Graph graph = net.graph();
    for (const GraphPass& pass : test_context(passes).passes) pass(graph);
    EXPECT_EQ(graph.nodes.size(), expected_nodes);
    net.randomize();
    net.forward(0);
    return net.get("z");
  };
  EXPECT_TRUE(close(result(Passes::kOn, 5), result(Passes::kOff, 11)));
}

std::string relu_chain(int length) {
  std::string text = input("v0", {64, 1024});
  for (int i = 0; i < length; ++i) text += layer("ReLU", concat("v", i), concat("v", i + 1));
  return text;
}

TEST(Planning, DistinctNamesCostNoMemory) {
  constexpr std::size_t kBlobBytes = sizeof(float) * 64 * 1024 + kArenaRedZone;
  EXPECT_EQ(TestNet(relu_chain(10)).activation_bytes(), kBlobBytes);
  EXPECT_EQ(TestNet(relu_chain(10), Passes::kOff).activation_bytes(), 10 * kBlobBytes);
}

// With k segments of a chain of n, the cuts and one segment take about k + n / k blobs.
TEST(Planning, ALongChainTrainsInAboutTheSquareRootOfItsMemory) {
  constexpr std::size_t kBlobBytes = sizeof(float) * 64 * 1024 + kArenaRedZone;
  const NetDescription chain = describe_text("force_backward: true\n" + relu_chain(2500));
  NetContext context = test_context();
  const auto plan_within = [&](std::size_t blobs) {
    context.memory_limit = blobs * kBlobBytes;
    return Executor(chain, context, {.backward = true, .shapes_only = true}).plan();
  };
  const Plan plan = plan_within(80);
  EXPECT_LE(plan.arena_bytes, context.memory_limit);
  EXPECT_LT(plan.recomputed_steps, 2500);
  EXPECT_THAT(error_of([&] { plan_within(60); }), HasSubstr("the minimum for"));
}

TEST(Planning, GradientsThatNothingNeedsAreNotComputed) {
  const std::string product = "inner_product_param { num_output: 3 }";
  const TestNet net(
      input("x", {2, 3}) + input("label", {2}) +
      layer("InnerProduct", "x", "frozen", product + "param { lr_mult: 0 } param { lr_mult: 0 }") +
      layer("InnerProduct", "frozen", "blocked", product) +
      layer("InnerProduct", "blocked", "learns", product + "propagate_down: false") +
      layer("InnerProduct", "learns", "dangling", product) +
      layer("SoftmaxWithLoss", "learns label", "loss"));
  for (const std::string name : {"frozen", "blocked", "learns", "dangling"}) {
    EXPECT_EQ(static_cast<bool>(net.parameter(name, 0).gradient), name == "learns") << name;
    EXPECT_EQ(net.graph().values[net.find(name)].has_gradient, name == "learns") << name;
  }
}

TEST(Planning, ANewInputShapeIsPlannedAgainIfTheWeightsAllow) {
  TestNet net(
      input("x", {1, 2, 4, 4}) +
      layer("Convolution", "x", "y",
            "convolution_param { num_output: 1 kernel_size: 2 weight_filler { value: 1 } }"));
  for (const Index side : {9, 3, 9}) {
    net.set("x", {{2, 2, side, side}, std::vector(4 * side * side, 1.0F)});
    net.forward(0);
    EXPECT_TRUE(close(net.get("y"), {{2, 1, side - 1, side - 1},
                                     std::vector(2 * (side - 1) * (side - 1), 8.0F)}));
  }
  net.set("x", random_array({1, 3, 4, 4}, 1));
  EXPECT_TRUE(mentions(error_of([&] { net.forward(0); }), {"layer \"y\"", "1x2x2x2", "1x3x2x2"}));
}

TEST(Planning, APartnerSharesWeightsAndActivationMemory) {
  const std::string text = input("x", {2, 3}) + layer("Scale", "x", "y");
  TestNet train(text);
  Executor test(describe_text(text, NetPhase::kTest), test_context(), {.partner = &train});
  EXPECT_EQ(test.graph().nodes[1].params, train.graph().nodes[1].params);
  train.forward(0);
  test.set_input(0, random_array({2, 3}, 1));
  test.forward(0);
  EXPECT_TRUE(close(train.get("y"), random_array({2, 3}, 1), 0));  // the same bytes
}

TEST(Planning, APartnerLeavesLearningRatesAlone) {
  const std::string owner =
      input("x", {2, 3}) + layer("Scale", "x", "y", "param { name: 's' lr_mult: 0.5 }");
  TestNet train(owner);
  const Executor test(describe_text(owner + layer("Scale", "y", "z", "param { name: 's' }")),
                      test_context(), {.partner = &train});
  EXPECT_EQ(test.graph().nodes[2].params, train.graph().nodes[1].params);
  EXPECT_EQ(train.parameter("y", 0).lr_mult, 0.5);
}

TEST(Planning, LayerTypesCanBeAddedAtRunTime) {
  LayerRegistry registry;
  registry.add("Mine", [](const LayerSetup& setup) {
    LayerSpec spec = setup.spec;
    spec.type = "ReLU";
    return LayerRegistry().make({spec, setup.device, setup.random, 1});
  });
  const NetContext context{test_context().device, registry};
  Executor net(describe_text(input("x", {2}) + layer("Mine", "x", "y")), context, {});
  net.set_input(0, {{2}, {-1, 2}});
  net.forward(0);
  EXPECT_THAT(net.read_blob(1).values, ElementsAre(0, 2));
}

struct ForwardCounter final : Tracer {
  void begin(int layer, Activity activity) override {
    if (activity == Activity::kForward) ++steps[layer];
  }
  void used_kernel(std::string_view /*name*/) override {}
  void end() override {}

  std::map<int, int> steps;
};

// As with a backbone, the proposals and the head of Faster R-CNN.
TEST(Planning, ANewNumberOfRowsDoesNotRepeatTheLayersBeforeIt) {
  constexpr int kBackbone = 2;
  const std::string text =
      "force_backward: true " + input("x", {6, 3, 8, 8}) + input("label", {6}) +
      layer("Convolution", "x", "a", "convolution_param { num_output: 4 kernel_size: 3 }") +
      layer("TanH", "a", "b") + layer("Filter", "b label", "some") +
      layer("Deconvolution", "some", "y", "convolution_param { num_output: 2 kernel_size: 9 }");
  const auto select = [](TestNet& net, Index rows) {
    Array selector{{6}, std::vector<float>(6)};
    std::fill_n(selector.values.begin(), rows, 1);
    net.set("label", selector);
  };
  for (const Passes passes : {Passes::kOn, Passes::kOff}) {
    TestNet net(text, passes);
    net.randomize();
    std::optional<int> steps;
    for (const Index rows : {6, 1, 4, 0, 5}) {
      ForwardCounter counter;
      select(net, rows);
      net.set_tracer(&counter);
      net.forward(0);
      net.set_tracer(nullptr);
      EXPECT_EQ(counter.steps[kBackbone], steps.value_or(counter.steps[kBackbone])) << rows;
      steps = counter.steps[kBackbone];

      const Array changed = net.get("y");
      net.forward(0);
      EXPECT_EQ(changed.shape[0], rows);
      EXPECT_EQ(changed.values, net.get("y").values);
    }
  }
}

}  // namespace
}  // namespace caffe::testing
