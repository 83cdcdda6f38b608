#pragma once

#include "exec/executor.hpp"
#include "format/net_editor.hpp"

namespace caffe {

/// A prototxt and its caffemodel, not yet written.
struct Model {
  std::string prototxt;
  Caffemodel weights;

  /// To STEM.prototxt and STEM.caffemodel.
  void write(const std::string& stem) const;
};

/// A net in the TEST phase with its weights: what the tools that make one model of another start
/// from. They leave the file's other phases and stages in working order.
class TrainedNet {
 public:
  TrainedNet(const Settings& file, const std::vector<std::string>& weights, NetVariant variant,
             const NetContext& context);
  /// What has been made of `original`.
  TrainedNet(const TrainedNet& original, const Model& model);

  Executor& net() const { return *net_; }
  const NetDescription& description() const { return description_; }
  const NetContext& context() const { return *context_; }
  /// The same file in another phase.
  NetDescription describe(NetPhase phase) const;

  /// The description without any quantization.
  NetDescription in_floats() const;
  /// Another net on the same weights.
  std::unique_ptr<Executor> with_same_weights(const NetDescription& other,
                                              const NetContext& context) const;

  NetEditor editor() const { return {file_, description_}; }
  /// Its first layers are those of the description, in order.
  Model model() const;

 private:
  Settings file_;
  NetVariant variant_;
  const NetContext* context_;
  NetDescription description_;
  std::unique_ptr<Executor> net_;
  std::vector<LayerWeights> other_variants_;  // the weights of layers that only those have
};

}  // namespace caffe
