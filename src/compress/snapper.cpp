#include "compress/snapper.hpp"

#include <glog/logging.h>

#include "ops/elementwise.hpp"

namespace caffe {
namespace {

// What QuantizeLinear and DequantizeLinear take after their data.
struct OnnxGrid {
  OnnxGrid(Expression& onnx, const StoredGrid& stored) : is_signed(stored.grids[0].low < 0) {
    if (stored.bits > 8)
      fail("it has a grid of ", stored.bits, " bits, and ONNX's integers have 8");
    const ops::Grid& first = stored.grids[0];
    if (first.offset < first.low || first.offset > first.high) fail("its grid has no zero");
    Array steps{stored.grids.size() > 1 ? Shape{std::ssize(stored.grids)} : Shape()};
    for (const ops::Grid& grid : stored.grids) steps.values.push_back(grid.step());
    step = onnx.floats(steps);
    zero = onnx.bytes({steps.shape, std::vector(steps.values.size(), first.offset)}, is_signed);
    if (stored.grids.size() > 1) attributes = {{"axis", Index{stored.axis}}};
  }

  bool is_signed;
  Name step, zero;
  Expression::Attributes attributes;
};

}  // namespace

Snapper::Snapper(Device& device, StoredGrid stored)
    : device_(device),
      stored_(std::move(stored)),
      grids_(device.allocate(std::span(stored_.grids).size_bytes())) {
  device.upload(stored_.grids.data(), grids_.get(), std::span(stored_.grids).size_bytes());
}

Snapper::Snapper(Device& device, Follower follower)
    : Snapper(device, StoredGrid{follower.rule.bits, {{.scale = 0}}}) {
  follower_ = std::move(follower);
}

void Snapper::follow(const Call& call, const Tensor& values) {
  const auto& [rule, tracking, display, name, factors] = *follower_;
  const auto [before, after] = state_.enter(device_, {ops::FollowRange::kStateSize}, call.pass);
  const auto grid_of = [](const Snapper* other) -> const ops::Grid* {
    return other != nullptr ? other->on_device() : nullptr;
  };
  device_.run(ops::FollowRange{{},
                               values.count(),
                               values.data(),
                               rule,
                               tracking,
                               before,
                               after,
                               {grid_of(factors[0]), grid_of(factors[1])},
                               on_device()});
  if (display == 0 || call.pass == 0 || call.pass % display != 0) return;
  if (const std::optional<StoredGrid> used = grid()) {
    const ops::Grid& shown = used->grids[0];
    LOG(INFO) << "Quantization of " << name << ": bitwidth=" << used->bits
              << " min=" << shown.range.min << " max=" << shown.range.max
              << " scale=" << shown.scale << " offset=" << shown.offset;
  }
}

void Snapper::snap(const Call& call, const Tensor& from, const Tensor& to) {
  if (follower_) follow(call, from);
  device_.run(ops::Snap{stored_.grids.size() > 1 ? to.around(stored_.axis) : stored_.view(to.shape),
                        on_device(), from.data(), to.data(), random_.has_value(),
                        random_.value_or(Random()).derive(call.pass), to.planar_order()});
}

std::optional<StoredGrid> Snapper::grid() const {
  StoredGrid result = stored_;
  if (follower_) device_.download(on_device(), result.grids.data(), sizeof(ops::Grid));
  return result.grids[0].scale != 0 ? std::optional(result) : std::nullopt;
}

const StoredGrid& Snapper::fixed_grid() const {
  if (follower_)
    fail("its ranges are not stored; caffe quantize or caffe test -output_model stores them");
  if (random_) fail("it rounds at random, which ONNX cannot repeat");
  return stored_;
}

Name Snapper::express(Expression& onnx, const Name& blob) const {
  const OnnxGrid form(onnx, fixed_grid());
  const ops::Grid& grid = stored_.grids[0];
  const Name clamped = stored_.bits == 8 ? blob
                                         : onnx("Clip", {blob, onnx.number(grid.nearest(-FLT_MAX)),
                                                         onnx.number(grid.nearest(FLT_MAX))});
  const Name integers = onnx("QuantizeLinear", {clamped, form.step, form.zero}, form.attributes);
  return onnx("DequantizeLinear", {integers, form.step, form.zero}, form.attributes);
}

Name Snapper::express(Expression& onnx, const Array& weights) const {
  const OnnxGrid form(onnx, fixed_grid());
  const AxisView view = stored_.view(weights.shape);
  Array integers = weights;
  for (Index i = 0; i < view.count(); ++i) {
    const ops::Grid& grid = stored_.grids[view.along(i)];
    integers.values[i] = std::rint(grid.clamp(weights.values[i] / grid.step())) + grid.offset;
  }
  return onnx("DequantizeLinear", {onnx.bytes(integers, form.is_signed), form.step, form.zero},
              form.attributes);
}

}  // namespace caffe
