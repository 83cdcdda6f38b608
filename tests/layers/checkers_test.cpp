// The checks that the other tests rely on must be able to fail.
#include <gtest/gtest-spi.h>

#include "ops/all.hpp"
#include "runtime/runtime.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

TEST(Checkers, CloseIsRelativeToTheExpectedArray) {
  const Array small{{2}, {1e-6F, 2e-6F}};
  EXPECT_TRUE(close({{2}, {1.000001e-6F, 2e-6F}}, small));
  EXPECT_FALSE(close({{2}, {1.001e-6F, 2e-6F}}, small));
  EXPECT_FALSE(close({{2}, {NAN, 2e-6F}}, small));
  EXPECT_FALSE(close({{1}, {1e-9F}}, {{1}, {0}}));
}

TEST(Checkers, ALargeResultDoesNotExcuseAnErrorInASmallOne) {
  const std::vector<Array> expected{{{1}, {1000}}, {{1}, {0.001F}}};
  const std::vector<Array> got{{{1}, {1000}}, {{1}, {0.00102F}}};
  const auto perturbed = [&](std::uint64_t /*seed*/) { return std::vector(expected); };
  EXPECT_NONFATAL_FAILURE(expect_same_results(got, expected, perturbed), "result 1");
}

// The net's gradients are all far below 1, where an absolute tolerance would see nothing.
void check_loss_with_gradient_scaled_by(float factor) {
  const Runtime runtime({.threads = 1});
  Device& device = runtime.context().device;
  bool is_inner_call = false;
  device.prefer<ops::ScaleByRatio>([&](const ops::ScaleByRatio& op) {
    if (is_inner_call) return false;
    is_inner_call = true;
    device.run(op);
    is_inner_call = false;
    for (Index i = 0; i < op.size(); ++i) op.y[i] *= factor;
    return true;
  });
  TestNet net("force_backward: true " + input("x", {2, 4, 3, 5}) + input("label", {2, 1, 3, 5}) +
                  layer("SoftmaxWithLoss", "x label", "loss"),
              runtime.context());
  check_gradients(net);
}

TEST(Checkers, AGradientThatIsOffByTwoPercentIsRejected) {
  check_loss_with_gradient_scaled_by(1);
  EXPECT_NONFATAL_FAILURE(check_loss_with_gradient_scaled_by(1.02F), "analytic");
}

}  // namespace
}  // namespace caffe::testing
