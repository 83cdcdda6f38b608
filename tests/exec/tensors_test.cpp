// What a plan does between layers: element types, derived parameters, and the arena's fences.
#include "layers/implement.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

// y = x^2, in float64 and on the host.
class WideSquare final : public ElementwiseLayer {
 public:
  WideSquare() { traits_.element = Element::kFloat64; }
  void forward(const Call& call) override {
    const auto* x = call.bottoms[0].data<double>();
    for (Index i = 0; i < call.tops[0].count(); ++i) call.tops[0].data<double>()[i] = x[i] * x[i];
  }
  void backward(const Call& call) override {
    for (Index i = 0; i < call.tops[0].count(); ++i) {
      call.bottom_gradients[0].data<double>()[i] =
          2 * call.bottoms[0].data<double>()[i] * call.top_gradients[0].data<double>()[i];
    }
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }
};

// Writes one value beyond its top.
class Overrun final : public ElementwiseLayer {
  void forward(const Call& call) override { call.tops[0].data()[call.tops[0].count()] = 1; }
};

class PlanTensors : public ::testing::Test {
 protected:
  PlanTensors() {
    registry_.add("WideSquare", [](const LayerSetup&) { return std::make_shared<WideSquare>(); });
    registry_.add("Overrun", [](const LayerSetup&) { return std::make_shared<Overrun>(); });
  }

  LayerRegistry registry_;
  NetContext context_{test_context().device, registry_, test_context().passes};
};

TEST_F(PlanTensors, ElementTypesAreConvertedOnlyWhereTheyChange) {
  TestNet net(input("x", {2}) + layer("WideSquare", "x", "a") + layer("WideSquare", "a", "y"),
              context_);
  EXPECT_EQ(net.graph().values[net.find("a")].element, Element::kFloat64);
  const auto forward = std::span(net.plan().steps).first(net.plan().statistics_begin);
  EXPECT_EQ(std::ranges::count(forward, Step::Kind::kCast, &Step::kind), 2);
  net.set("x", {{2}, {2, -3}});
  net.forward(0);
  EXPECT_THAT(net.get("y").values, ElementsAre(16, 81));
}

TEST_F(PlanTensors, GradientsCrossLayoutsAndElementTypes) {
  TestNet net("force_backward: true " + input("x", {2, 3, 2, 2}) +
                  layer("Pooling", "x", "p", "pooling_param { pool: AVE kernel_size: 1 }") +
                  layer("WideSquare", "p", "a") +
                  layer("WideSquare", "a", "b", "loss_weight: 0.5") + layer("Eltwise", "a p", "s") +
                  layer("Flatten", "a", "flat"),
              context_);
  check_gradients(net);
}

TEST_F(PlanTensors, TheWrongElementTypeIsCaught) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const OwnedTensor floats(context_.device, {1});
  EXPECT_DEATH(floats.data<double>(), "float32 tensor of shape 1 is used as float64");
}

TEST_F(PlanTensors, AddressSanitizerSeesAnOverrunWithinTheArena) {
  if (kArenaRedZone == 0) GTEST_SKIP() << "skipped: this build has no AddressSanitizer";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  TestNet net(input("x", {64}) + layer("Overrun", "x", "y") + layer("TanH", "y", "z") +
                  layer("Eltwise", "y z", "sum"),
              context_);
  EXPECT_DEATH(net.forward(0), "use-after-poison");
}

// Twice the parameter, counting how often that is worked out.
struct Doubled final : Parametrization {
  void derive(const Call& call, const Tensor& parameter, const Tensor& result) override {
    ++derivations;
    call.device.run(ops::WeightedSum{
        .count = result.count(), .alpha = 2, .a = parameter.data(), .y = result.data()});
  }
  bool is_pure() const override { return true; }
  void to_onnx(OnnxBuilder& /*onnx*/, std::size_t /*index*/) const override {}

  int derivations = 0;
};

TEST_F(PlanTensors, ADerivedParameterIsComputedOnceForEachChange) {
  const auto doubled = std::make_shared<Doubled>();
  context_.rewrites = {[&](Graph& graph, const auto&... /*unused*/) {
    graph.nodes[1].parametrizations[0] = doubled;
  }};
  TestNet net(input("x", {1, 1}) + layer("Scale", "x", "y"), context_);
  net.set("x", {{1, 1}, {1}});
  const auto expect_result = [&](float value, int derivations) {
    for (const Index pass : {0, 1}) net.forward(pass);
    EXPECT_THAT(net.get("y").values, ElementsAre(value));
    EXPECT_EQ(doubled->derivations, derivations);
  };
  expect_result(2, 1);
  write(net.device(), {3}, net.parameter("y", 0).mutable_values());
  expect_result(6, 2);

  const TestNet owner(input("x", {1, 1}) + layer("Scale", "x", "y"));
  share_values(net.graph(), owner.graph());
  net.parameters_moved();
  expect_result(2, 3);
  write(net.device(), {4}, owner.parameter("y", 0).mutable_values());
  expect_result(8, 4);
  Buffer view = owner.parameter("y", 0).expose();
  write(net.device(), {5}, owner.parameter("y", 0).values());
  expect_result(10, 6);
  write(net.device(), {6}, owner.parameter("y", 0).values());
  view.reset();
  expect_result(12, 7);
}

}  // namespace
}  // namespace caffe::testing
