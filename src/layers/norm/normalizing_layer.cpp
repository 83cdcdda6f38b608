#include "layers/norm/normalizing_layer.hpp"
#include "ops/ranks.hpp"

namespace caffe {

std::vector<Shape> NormalizingLayer::infer(Shapes bottoms) const {
  if (bottoms[0].rank() == 0) fail("it cannot normalize a scalar");
  const Shape statistic{1, channels(bottoms), 1, 1};
  return {bottoms[0], statistic, statistic};
}

void NormalizingLayer::forward(const Call& call) {
  call.device.run(channel_affine(call));
  for (std::size_t top = 1; top < call.tops.size(); ++top) {
    const Tensor& to = call.tops[top];
    call.device.run(ops::WeightedSum{
        {to.count()}, 1, row(call, top == 1 ? kCenter : kVariance), 0, nullptr, to.data()});
  }
}

ops::ChannelAffine NormalizingLayer::channel_affine(const Call& call) const {
  const Tensor& x = call.bottoms[0];
  const Blobs& blobs = form_.blobs;
  ops::NormalizingFactors factors{{view(x).size},
                                  data_or_null(call.params, blobs.mean),
                                  data_or_null(call.params, blobs.variance),
                                  form_.affine ? nullptr : call.params[blobs.weight].data(),
                                  data_or_null(call.params, blobs.gamma),
                                  form_.eps,
                                  row(call, kCenter),
                                  row(call, kInverseDeviation),
                                  row(call, kScale)};
  if (form_.uses_batch) {
    call.device.run(
        ops::ChannelMoments{view(x), x.data(), row(call, kCenter), row(call, kVariance)});
    if (Collective* all = ranks(call)) {
      const ops::MomentSums sums{
          {view(x).size}, row(call, kCenter), row(call, kVariance), call.saved[1].data<double>()};
      call.device.run(ops::PackMoments{sums, static_cast<double>(view(x).positions())});
      all->all_reduce(call.saved[1]);
      call.device.run(ops::UnpackMoments{sums});
    }
    factors.mean = row(call, kCenter);
    factors.variance = row(call, kVariance);
    factors.weight = nullptr;
  }
  call.device.run(factors);
  return {
      view(x), x.data(), affine(call), call.tops[0].data(), slope_, data_or_null(call.bottoms, 1)};
}

void NormalizingLayer::update_state(const Call& call) {
  const AxisView v = view(call.bottoms[0]);
  const auto values = static_cast<float>(v.positions() * shard_of(ranks(call)).ranks);
  const ops::RunningStatistics running{!form_.affine,
                                       form_.decay,
                                       call.params[form_.blobs.mean].data(),
                                       call.params[form_.blobs.variance].data(),
                                       data_or_null(call.params, form_.blobs.weight),
                                       call.fault.record};
  call.device.run(ops::UpdateStatistics{{v.size},
                                        running,
                                        row(call, kCenter),
                                        row(call, kVariance),
                                        form_.unbiased && values > 1 ? values / (values - 1) : 1});
  if (running.weight != nullptr) call.device.run(ops::UpdateStatisticsWeight{running});
}

void NormalizingLayer::backward(const Call& call) {
  const AxisView v = view(call.bottoms[0]);
  const ops::NormalizedGradient gradient{call.bottoms[0].data(), call.top_gradients[0].data(),
                                         affine(call), slope_, row(call, kInverseDeviation)};
  float* dbeta = row(call, kBetaGradient);
  float* dgamma = row(call, kGammaGradient);
  call.device.run(ops::NormalizedGradientSums{v, gradient, dbeta, dgamma});
  call.device.run(
      ops::BatchNormParameterGradients{{v.size},
                                       dbeta,
                                       dgamma,
                                       data_or_null(call.param_gradients, form_.blobs.beta),
                                       data_or_null(call.param_gradients, form_.blobs.gamma)});
  if (float* dx = call.bottom_gradients[0].data()) {
    if (Collective* all = ranks(call)) {
      all->all_reduce({{Shape{2, v.size}}, dbeta});  // and dgamma, which is the next row
      call.device.run(ops::ScaleToShard{{2 * v.size},
                                        static_cast<double>(v.positions()),
                                        call.saved[1].data<double>() + 2 * v.size,
                                        dbeta});
    }
    const float share = form_.uses_batch ? 1 / static_cast<float>(v.positions()) : 0;
    call.device.run(ops::BatchNormBackward{v, gradient, dbeta, dgamma, share, dx});
  }
}

LayerPointer NormalizingLayer::absorb(const Epilogue& next) const {
  Stage stage = Stage::kSummed;
  if (next.kind == Epilogue::Kind::kChannelScale) stage = Stage::kScaled;
  if (next.kind == Epilogue::Kind::kRelu) stage = Stage::kActivated;
  if (stage <= stage_) return nullptr;
  const auto fused = std::make_shared<NormalizingLayer>(form_, Arity{});
  fused->stage_ = stage;
  fused->slope_ = stage == Stage::kActivated ? next.slope : slope_;
  return fused;
}

Names NormalizingLayer::normalization_to_onnx(OnnxBuilder& onnx,
                                              const std::vector<Array>& blobs) const {
  const Shape& shape = onnx.shapes[0];
  if (shape.rank() < 2) fail("ONNX's BatchNormalization needs an axis of channels");
  const auto blob = [&](std::size_t i, float otherwise = 0) {
    return onnx.floats(
        {{shape[1]}, i != kNone ? blobs[i].values : std::vector(shape[1], otherwise)});
  };
  const Name& x = onnx.bottoms[0];
  Name mean = blob(form_.blobs.mean);
  Name variance = blob(form_.blobs.variance, 1 - form_.eps);
  if (form_.uses_batch) {
    std::vector<Index> axes = counting(1, shape.rank());
    axes[0] = 0;
    const Name centred = onnx("Sub", {x, onnx("ReduceMean", {x}, {{"axes", axes}})});
    mean = onnx("ReduceMean", {x}, {{"axes", axes}, {"keepdims", 0}});
    variance =
        onnx("ReduceMean", {onnx("Mul", {centred, centred})}, {{"axes", axes}, {"keepdims", 0}});
  }
  Names tops{onnx("BatchNormalization",
                  {x, blob(form_.blobs.gamma), blob(form_.blobs.beta), mean, variance},
                  {{"epsilon", form_.eps}})};
  while (tops.size() < onnx.tops)
    tops.push_back(onnx.reshape(tops.size() == 1 ? mean : variance, {1, -1, 1, 1}));
  return tops;
}

}  // namespace caffe
