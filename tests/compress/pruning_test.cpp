#include "cli/project.hpp"
#include "compress/sparsity.hpp"

namespace caffe::testing {
namespace {

// "conv" is pruned with half the sparsity factor, "wide" with all of it, and "point" never.
class Pruning : public Project {
 protected:
  void SetUp() override {
    Project::SetUp();
    const auto convolution = [](const char* from, const char* name, const char* window) {
      return layer("Convolution", from, name,
                   concat("convolution_param { num_output: 32 bias_term: false ", window,
                          " weight_filler { type: 'msra' } }"));
    };
    edit("net.prototxt", "num_output: 6", "num_output: 32");
    edit("net.prototxt", "layer {\n  name: \"up\" type: \"Deconvolution\" bottom: \"conv\"",
         convolution("conv", "wide", "kernel_size: 3 pad: 1") +
             convolution("wide", "point", "kernel_size: 1") +
             "layer { name: 'up' type: 'Deconvolution' bottom: 'point'");
    write_file("solver.prototxt", R"(net: "net.prototxt" base_lr: 0.01 lr_policy: "fixed"
      momentum: 0.9 weight_decay: 0.0001 regularization_type: "L1" max_iter: 12 random_seed: 5
      snapshot: 1 snapshot_prefix: "out/run" display_sparsity: 6
      sparse_mode: SPARSE_UPDATE sparsity_target: 0.6 sparsity_start_iter: 1 sparsity_step_iter: 2
      sparsity_start_factor: 0.25 sparsity_step_factor: 0.125
      sparsity_threshold_maxratio: 1 sparsity_threshold_value_max: 1)");
  }

  static std::vector<bool> zeros(int iteration, const std::string& name) {
    const Array weights = weights_in(concat("out/run_iter_", iteration, ".caffemodel"), name);
    std::vector<bool> found;
    found.reserve(weights.values.size());
    for (const float weight : weights.values) found.push_back(weight == 0);
    return found;
  }
  static Index zero_count(int iteration, const std::string& name) {
    return std::ranges::count(zeros(iteration, name), true);
  }
};

TEST_F(Pruning, TheRuleSplitsNoTieAndHeedsItsCaps) {
  const auto pruned = [](float fraction, PruningCaps caps) {
    std::vector<float> weights{4, -1, 2, -2, 8, 3, -5, 10};
    prune(weights, fraction, caps);
    return weights;
  };
  EXPECT_THAT(pruned(0.5, {1, 99}), ElementsAre(4, 0, 0, 0, 8, 0, -5, 10));
  EXPECT_THAT(pruned(0.25, {1, 99}), ElementsAre(4, 0, 2, -2, 8, 3, -5, 10));
  EXPECT_THAT(pruned(0.75, {0.25, 99}), ElementsAre(4, 0, 0, 0, 8, 3, -5, 10));
  EXPECT_THAT(pruned(0.75, {1, 1.5}), ElementsAre(4, 0, 2, -2, 8, 3, -5, 10));
}

TEST_F(Pruning, FollowsTheRampAndKeepsItsZeros) {
  const std::string log = train(device_flags());
  EXPECT_THAT(log, HasSubstr("Finding and applying sparsity: sparsity_target=0.6 "
                             "sparsity_factor=0.25 sparsity_achieved=0 iter=2"));
  EXPECT_TRUE(mentions(
      log, {"Sparsity after update:", "Num Params(3), Sparsity (zero_weights/count):",
            "wide_param_0(0.75)", "point_param_0(0)", "Total Sparsity (zero_weights/count) =  ("}));
  EXPECT_THAT(log, Not(HasSubstr("fall furthest short")));
  EXPECT_EQ(zero_count(2, "wide"), 0);
  EXPECT_EQ(zero_count(3, "wide"), 32 * 72);
  EXPECT_EQ(zero_count(3, "conv"), 32 * 3 + 32);  // the biases never leave zero
  EXPECT_EQ(zeros(3, "wide"), zeros(4, "wide"));
  EXPECT_EQ(zero_count(12, "wide"), 32 * 216);
  EXPECT_TRUE(std::ranges::equal(zeros(3, "wide"), zeros(12, "wide"), std::less_equal()));
}

TEST_F(Pruning, ResumesExactly) {
  const std::string flags = device_flags() + " -deterministic";
  train(flags);
  fs::rename("out", "whole");
  for (const int iteration : {2, 3, 8}) {
    train(concat(flags, " -snapshot whole/run_iter_", iteration, ".solverstate"));
    EXPECT_TRUE(read_file("out/run_iter_12.caffemodel") ==
                read_file("whole/run_iter_12.caffemodel"))
        << iteration;
  }
}

TEST_F(Pruning, WithoutATargetOnlyTheZerosThatAreThereStay) {
  train(device_flags());
  fs::rename("out/run_iter_12.caffemodel", "sparse.caffemodel");
  const std::vector<bool> before = zeros(11, "wide");
  edit("solver.prototxt", "sparsity_target: 0.6", "type: 'Adam'");
  train(device_flags() + " -weights sparse.caffemodel");
  EXPECT_EQ(zeros(12, "wide"), before);
  EXPECT_FALSE(close(weights_in("out/run_iter_12.caffemodel", "wide"),
                     weights_in("sparse.caffemodel", "wide")));
}

TEST_F(Pruning, AMissedTargetIsReportedWithItsCauses) {
  edit("solver.prototxt", "sparsity_target: 0.6", "sparsity_target: 0.9");
  edit("solver.prototxt", "maxratio: 1", "maxratio: 0.05");
  EXPECT_TRUE(mentions(
      train(device_flags()),
      {"sparsity_target is 0.9, but this run can reach only", "this run ends at", "0.000 of 1024",
       "a kernel under 3x3", "held back by sparsity_threshold_maxratio"}));
}

TEST_F(Pruning, ThresholdPrunesWholeLayersWithoutTraining) {
  edit("solver.prototxt", "SPARSE_UPDATE", "SPARSE_NONE");
  train();
  const std::string command =
      "caffe threshold -model net.prototxt -weights out/run_iter_12.caffemodel -output "
      "out/run_iter_0.caffemodel";
  EXPECT_THAT(succeed(command), HasSubstr("keep these layers below their fractions"));
  succeed(command + " -threshold_value_max 9 -threshold_value_maxratio 1" + device_flags());
  EXPECT_EQ(zero_count(0, "wide"), 32 * 288 * 8 / 10);
  EXPECT_EQ(zero_count(0, "point"), 32 * 32 * 8 / 10);
  EXPECT_TRUE(mentions(succeed("caffe test_segmentation -display_sparsity -iterations 2 -model "
                               "out/run_iter_0.prototxt -weights out/run_iter_0.caffemodel"),
                       {"conv_param_0(0.399)", "Mean IoU", "Non-zero multiply-adds"}));
}

}  // namespace
}  // namespace caffe::testing
