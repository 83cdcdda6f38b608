// Small nets from text, and the one gradient checker.
#pragma once

#include "exec/executor.hpp"
#include "support/support.hpp"

namespace caffe::testing {

enum class Passes { kOn, kOff };

const NetContext& test_context(Passes passes = Passes::kOn);

class TestNet : public Executor {
 public:
  explicit TestNet(const std::string& prototxt, Passes passes = Passes::kOn,
                   NetPhase phase = NetPhase::kTrain);
  TestNet(const std::string& prototxt, const NetContext& context);

  void set(const std::string& name, const Array& array) {
    set_input(find_input(name).value(), array);
  }
  Array get(const std::string& name) const { return read_blob(find(name)); }
  Parameter& parameter(const std::string& layer_name, std::size_t index) const;

  /// Gives the inputs distinct values away from zero, and the learned parameters random ones.
  /// An input named "label" gets classes 0 to 2.
  void randomize();

  /// One pass in each direction, with random gradients on the outputs. Returns the loss, the
  /// outputs and the gradients of inputs and parameters. `perturbation` is a seed for
  /// `perturb_last_bits`, and changes the outputs' gradients likewise.
  std::vector<Array> everything(std::uint64_t perturbation = 0);

  /// The loss plus the outputs, weighted as `everything` weights them.
  double objective();
  /// The root of the sum of the squares of the terms of the last `objective`.
  double objective_norm() const { return objective_norm_; }

 private:
  double objective_norm_ = 0;
};

/// The blob "y" of some layers, on inputs named a, b, c and d.
Array compute(const std::string& layers, const std::vector<Array>& inputs,
              NetPhase phase = NetPhase::kTest);

/// Checks every gradient of a net against finite differences, with and without the graph passes.
void check_gradients(const std::string& prototxt, NetPhase phase = NetPhase::kTrain);
/// The same for one net, which must have `force_backward`.
void check_gradients(TestNet& net);

/// Compares the results of two ways to compute a net, each array relative to its own scale. An
/// array whose terms cancel, like the gradient of a bias before BatchNorm, is mostly rounding error
/// and has no such scale. So `perturbed(seed)` measures that error: it computes `expected` again,
/// from inputs that have been through `perturb_last_bits`.
void expect_same_results(const std::vector<Array>& got, const std::vector<Array>& expected,
                         const std::function<std::vector<Array>(std::uint64_t)>& perturbed,
                         double tolerance = device_tolerance());
/// Changes the inputs and learned parameters by a rounding error or two. Seed 0 changes nothing.
void perturb_last_bits(Executor& net, std::uint64_t seed);

}  // namespace caffe::testing
