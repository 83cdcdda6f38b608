// What Pooling and SPP have in common: Caffe's rule for sizes, and the three ways to pool.
#pragma once

#include "layers/implement.hpp"
#include "layers/spatial/window_settings.hpp"
#include "ops/pooling.hpp"

namespace caffe {

struct PoolingWindow {
  /// Fails if the kernel does not fit.
  ops::PoolingGeometry over(const TensorType& x) const;

  SizePair kernel, stride, pad;
  bool rounds_up = true;
  bool counts_padding = true;
};

class PoolOp {
 public:
  /// Reads the method from the field `pool`.
  PoolOp(const LayerSetup& setup, const Settings& settings)
      : method_(static_cast<Method>(settings.choice("pool", {"MAX", "AVE", "STOCHASTIC"}))),
        training_(setup.spec.phase == NetPhase::kTrain),
        random_(setup.random),
        rank_(setup.shard.rank) {}

  /// Whether each output comes from one input, whose position is saved as the winner.
  bool picks() const { return method_ != Method::kAverage; }
  bool is_maximum() const { return method_ == Method::kMaximum; }
  bool is_stochastic() const { return method_ == Method::kStochastic; }
  /// Stochastic pooling tests with a weighted mean, for which Caffe has no gradient.
  bool differentiable() const { return training_ || !is_stochastic(); }

  void forward(const Call& call, const ops::PoolingGeometry& g, ConstFloats x, Floats y,
               std::int32_t* winner) const;
  void backward(const Call& call, const ops::PoolingGeometry& g, ConstFloats dy,
                const std::int32_t* winner, Floats dx, const ops::GradientTail& tail = {}) const;

  /// Pools the bottom of the layer being exported. For MAX, the second result is the mask.
  Names to_onnx(OnnxBuilder& onnx, const PoolingWindow& window) const;
  Name global_to_onnx(OnnxBuilder& onnx) const;

 private:
  enum class Method { kMaximum, kAverage, kStochastic };

  Name method_to_onnx(OnnxBuilder& onnx, const std::function<Name(const Name&)>& pool) const;

  Method method_;
  bool training_;
  Random random_;
  int rank_;
};

}  // namespace caffe
