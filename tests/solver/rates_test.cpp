// NVCaffe's additions to the solver. BVLC's own rules have golden cases.
#include "solver/lr_schedule.hpp"
#include "solver/optimizer.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

Settings solver_text(const std::string& text) {
  return Settings::parse(text, "SolverParameter", {"solver"});
}

TEST(Rates, RampUpIsQuadraticAndLeavesThePolicyUnshifted) {
  LrSchedule schedule(solver_text(
      "base_lr: 1 lr_policy: 'exp' gamma: 0.5 rampup_interval: 4 rampup_lr: 0.5 min_lr: 0.03125"));
  const std::vector<double> expected{0.5, 0.53125, 0.625, 0.78125, 0.0625, 0.03125, 0.03125};
  for (Index t = 0; t < std::ssize(expected); ++t) EXPECT_DOUBLE_EQ(schedule.rate(t), expected[t]);
}

TEST(Rates, PolyEndsAtTheMinimumRate) {
  LrSchedule schedule(
      solver_text("base_lr: 1 lr_policy: 'poly' power: 2 max_iter: 10 min_lr: 0.5"));
  EXPECT_DOUBLE_EQ(schedule.rate(5), 0.625);
  EXPECT_DOUBLE_EQ(schedule.rate(10), 0.5);
}

// The step of 5000 weights of 2, each with a gradient of 4; they span several stretches.
float first_step(const std::string& solver) {
  TestNet net(layer("Parameter", "", "w",
                    "param { lr_mult: 7 } parameter_param { shape { dim: 5000 } } loss_weight: 4"));
  const Tensor& weights = net.parameter("w", 0).values();
  write(net.device(), std::vector<float>(5000, 2), weights);
  Optimizer optimizer(Optimizer::Rule(solver_text(solver)), net);
  net.forward(0);
  net.backward();
  optimizer.update(0, 0.1);
  const std::vector<float> after = read(net.device(), weights).values;
  EXPECT_EQ(after.front(), after.back());
  return 2 - after.front();
}

TEST(Rates, LarcReplacesTheMultiplier) {
  EXPECT_NEAR(first_step("larc: true larc_eta: 0.5"), 0.1 * 0.25 * 4, 1e-6);
  EXPECT_NEAR(first_step("larc: true larc_eta: 0.5 weight_decay: 1"), 0.1 * 0.25 * 6, 1e-6);
  EXPECT_NEAR(first_step("larc: true larc_eta: 0.5 larc_policy: 'clip'"), 0.1 * 4, 1e-6);
  EXPECT_NEAR(first_step("larc: true larc_eta: 0.1 larc_policy: 'clip'"), 0.05 * 4, 1e-6);
  EXPECT_NEAR(first_step("local_lr_auto: true local_gw_ratio: 0.6 weight_decay: 1"), 0.1 * 0.2 * 6,
              1e-6);
}

TEST(Rates, AJacinto015HistoryIsReordered) {
  const TestNet net(
      input("x", {2, 2}) +
      layer("BatchNorm", "x", "y", "batch_norm_param { scale_bias: true } loss_weight: 1"));
  Optimizer optimizer(Optimizer::Rule(solver_text("")), net);
  const Array zeros{{2}, {0, 0}};
  optimizer.restore({{{2}, {1, 2}}, {{2}, {3, 4}}, zeros, zeros, {{1}, {0}}});
  EXPECT_THAT(optimizer.history()[3].values, ElementsAre(1, 2));
  EXPECT_THAT(optimizer.history()[4].values, ElementsAre(3, 4));
}

}  // namespace
}  // namespace caffe::testing
