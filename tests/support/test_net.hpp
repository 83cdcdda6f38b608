// Small nets from text, and the one gradient checker.
#pragma once

#include "net/executor.hpp"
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
  const Parameter& parameter(const std::string& layer_name, std::size_t index) const;

  /// Gives the inputs distinct values away from zero, and the learned parameters random ones.
  /// An input named "label" gets classes 0 to 2.
  void randomize();

  /// One pass in each direction, with random gradients on the outputs. Returns the loss, the
  /// outputs and the gradients of inputs and parameters.
  std::vector<Array> everything();

  /// The loss plus the outputs, weighted as `everything` weights them.
  double objective();
};

/// The blob "y" of some layers, on inputs named a, b, c and d.
Array compute(const std::string& layers, const std::vector<Array>& inputs,
              NetPhase phase = NetPhase::kTest);

/// Holds every gradient of a net to finite differences, with the passes and without.
void check_gradients(const std::string& prototxt, NetPhase phase = NetPhase::kTrain);

}  // namespace caffe::testing
