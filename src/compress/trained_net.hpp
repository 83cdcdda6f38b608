#pragma once

#include "exec/executor.hpp"
#include "format/net_editor.hpp"

namespace caffe {

/// A net in the TEST phase with its weights: the input of folding, pruning and quantization.
/// Those tools keep the file's other phases and stages working.
class TrainedNet {
 public:
  TrainedNet(const Settings& file, const std::vector<std::string>& weights, NetVariant variant,
             const NetContext& context);
  /// Loads `model`, which a tool has derived from `original`.
  TrainedNet(const TrainedNet& original, const Model& model);

  Executor& net() const { return *net_; }
  const NetDescription& description() const { return description_; }
  const NetContext& context() const { return *context_; }
  /// The same file in another phase.
  NetDescription describe(NetPhase phase) const;

  /// The description without any quantization.
  NetDescription without_quantization() const;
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
  std::vector<LayerWeights> other_variants_;  // layers of other phases and stages only
  std::optional<Array> mean_image_;
};

}  // namespace caffe
