#include "compress/fake_quantizer.hpp"

#include <glog/logging.h>

#include "ops/elementwise.hpp"

namespace caffe {
namespace {

// The scale, zero point and axis arguments of QuantizeLinear and DequantizeLinear.
struct OnnxQuantParams {
  OnnxQuantParams(OnnxBuilder& onnx, const TensorQuantization& stored)
      : is_signed(stored.channels[0].low < 0) {
    if (stored.bits > 8)
      fail("it is quantized to ", stored.bits, " bits, and ONNX's integers have 8");
    const ops::QuantParams& first = stored.channels[0];
    if (first.zero_point < first.low || first.zero_point > first.high)
      fail("its zero point is outside the integer range");
    Array steps{stored.channels.size() > 1 ? Shape{std::ssize(stored.channels)} : Shape()};
    for (const ops::QuantParams& qparams : stored.channels) steps.values.push_back(qparams.step());
    step = onnx.floats(steps);
    zero = onnx.bytes({steps.shape, std::vector(steps.values.size(), first.zero_point)}, is_signed);
    if (stored.channels.size() > 1) attributes = {{"axis", Index{stored.axis}}};
  }

  bool is_signed;
  Name step, zero;
  OnnxBuilder::Attributes attributes;
};

}  // namespace

FakeQuantizer::FakeQuantizer(Device& device, TensorQuantization stored)
    : device_(device),
      stored_(std::move(stored)),
      on_device_(device.allocate(std::span(stored_.channels).size_bytes())) {
  device.upload(stored_.channels.data(), on_device_.get(),
                std::span(stored_.channels).size_bytes());
}

FakeQuantizer::FakeQuantizer(Device& device, RangeObserver observer)
    : FakeQuantizer(device, TensorQuantization{observer.scheme.bits, {{.scale = 0}}}) {
  observer_ = std::move(observer);
}

void FakeQuantizer::observe(const Call& call, const Tensor& values) {
  const auto& [scheme, tracking, display, name, factors] = *observer_;
  const auto [before, after] = state_.enter(device_, {ops::ObserveRange::kStateSize}, call.pass);
  const auto params_of = [](const FakeQuantizer* other) -> const ops::QuantParams* {
    return other != nullptr ? other->on_device() : nullptr;
  };
  device_.run(ops::ObserveRange{.count = values.count(),
                                .x = values.data(),
                                .scheme = scheme,
                                .tracking = tracking,
                                .before = before,
                                .after = after,
                                .factors = {params_of(factors[0]), params_of(factors[1])},
                                .qparams = on_device()});
  if (display == 0 || call.pass == 0 || call.pass % display != 0) return;
  if (const std::optional<TensorQuantization> used = qparams()) {
    const ops::QuantParams& shown = used->channels[0];
    LOG(INFO) << "Quantization of " << name << ": bitwidth=" << used->bits
              << " min=" << shown.range.min << " max=" << shown.range.max
              << " scale=" << shown.scale << " offset=" << shown.zero_point;
  }
}

void FakeQuantizer::fake_quantize(const Call& call, const Tensor& from, const Tensor& to) {
  if (observer_) observe(call, from);
  device_.run(ops::FakeQuantize{
      .view = stored_.channels.size() > 1 ? to.around(stored_.axis) : stored_.view(to.shape),
      .channels = on_device(),
      .x = from.data(),
      .y = to.data(),
      .stochastic = random_.has_value(),
      .random = random_.value_or(Random()).derive(call.pass),
      .nchw = to.nchw_order()});
}

std::optional<TensorQuantization> FakeQuantizer::qparams() const {
  TensorQuantization result = stored_;
  if (observer_) device_.download(on_device(), result.channels.data(), sizeof(ops::QuantParams));
  return result.channels[0].scale != 0 ? std::optional(result) : std::nullopt;
}

const TensorQuantization& FakeQuantizer::stored_qparams() const {
  if (observer_)
    fail("its ranges are not stored; caffe quantize or caffe test -output_model stores them");
  if (random_) fail("it uses stochastic rounding, which ONNX does not have");
  return stored_;
}

Name FakeQuantizer::to_onnx(OnnxBuilder& onnx, const Name& blob) const {
  const OnnxQuantParams form(onnx, stored_qparams());
  const ops::QuantParams& qparams = stored_.channels[0];
  const Name clamped = stored_.bits == 8
                           ? blob
                           : onnx("Clip", {blob, onnx.number(qparams.nearest(-FLT_MAX)),
                                           onnx.number(qparams.nearest(FLT_MAX))});
  const Name integers = onnx("QuantizeLinear", {clamped, form.step, form.zero}, form.attributes);
  return onnx("DequantizeLinear", {integers, form.step, form.zero}, form.attributes);
}

Name FakeQuantizer::to_onnx(OnnxBuilder& onnx, const Array& weights) const {
  const OnnxQuantParams form(onnx, stored_qparams());
  const AxisView view = stored_.view(weights.shape);
  Array integers = weights;
  for (Index i = 0; i < view.count(); ++i) {
    const ops::QuantParams& qparams = stored_.channels[view.along(i)];
    integers.values[i] =
        std::rint(qparams.clamp(weights.values[i] / qparams.step())) + qparams.zero_point;
  }
  return onnx("DequantizeLinear", {onnx.bytes(integers, form.is_signed), form.step, form.zero},
              form.attributes);
}

}  // namespace caffe
