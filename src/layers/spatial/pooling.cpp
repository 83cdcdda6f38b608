#include "layers/dialect_export.hpp"
#include "layers/spatial/pool_op.hpp"
#include "ops/unpooling.hpp"

namespace caffe {

/// The maximum, the average or a random pick of each window. A second top, for MAX, tells where
/// each maximum was.
class PoolingLayer final : public Layer, public DialectExportable, public OnnxExportable {
 public:
  explicit PoolingLayer(const LayerSetup& setup)
      : PoolingLayer(setup.block("pooling_param"), PoolOp(setup, setup.block("pooling_param")),
                     setup.spec.tops.size() > 1) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_images(bottoms[0]);
    if (has_mask_ && bottoms[0].count(2, 4) > ops::kLargestMaskedPlane)
      fail("a mask can number at most 2^24 pixels, but the bottom is ", bottoms[0]);
    const ImageView y = location_.with_context([&] { return geometry({bottoms[0]}).y(); });
    return {2, Shape{y.images, y.channels, y.rows, y.columns}};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{.shape = pool_op_.picks() ? infer(bottoms)[0] : Shape(), .element = Element::kInt32}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const bool tracks = call.has_backward || has_mask_ || !pool_op_.is_maximum();
    auto* winner = tracks ? call.saved[0].data<std::int32_t>() : nullptr;
    pool_op_.forward(call, geometry(x), x.floats(), call.tops[0].floats(), winner);
    if (float* mask = data_or_null(call.tops, 1))
      call.device.run(
          ops::PoolingMask{.count = call.tops[0].count(), .winner = winner, .mask = mask});
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    pool_op_.backward(call, geometry(dx), call.top_gradients[0].floats(),
                      call.saved[0].data<std::int32_t>(), dx.floats(), call.gradient_tail(0));
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }

  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override {
    return pool_op_.is_stochastic() ? 0 : 1;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.top_gradients = 1};
  }

  void to_dialect(DialectExport& target) const override {
    for (const char* field : {"round_mode", "torch_pooling", "ceil_mode", "count_include_pad"})
      target.layer.unset("pooling_param", field);
    if (global_) return;
    PoolingWindow there = window_;
    there.counts_padding = true;
    there.rounds_up |= target.dialect != kJacinto017;
    if (!there.rounds_up) target.layer.set("pooling_param", "torch_pooling", "true");

    const ops::PoolingGeometry ours = window_.over({target.bottoms[0].shape});
    const ops::PoolingGeometry theirs = there.over({target.bottoms[0].shape});
    const Shape pooled = target.top.with(2, theirs.rows.output).with(3, theirs.columns.output);
    const bool rescales = !window_.counts_padding && window_.pad != SizePair{};
    if (pooled == target.top) {
      if (there.rounds_up != window_.rounds_up && window_.stride != SizePair{1, 1})
        target.fix_size(2);
      if (!rescales) return;
    }
    if (has_mask_) target.refuse("pooling with a mask that rounds down");
    ExportedBlob y = target.keep(pooled);
    if (pooled != target.top) {
      // A window that is longer by stride - 1 rounds up to the size that ours rounds down to.
      const auto longer = [](const ops::Window& w) {
        return plain_window(w.kernel + w.stride - 1, w.stride, w.pad);
      };
      y = target.crop(
          y, target.pooling("MAX", target.bottoms[0], longer(ours.rows), longer(ours.columns)));
    }
    const auto ratio = [&](Index row, Index column) {
      return ours.average_weight(row, column) / theirs.average_weight(row, column);
    };
    target.replace_with(rescales ? target.scale(y, 2, tabulate(target.top.slice(2, 4), ratio)) : y);
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    if (!global_) return pool_op_.to_onnx(onnx, window_);
    if (!has_mask_) return {pool_op_.global_to_onnx(onnx)};
    onnx.fix_sizes();
    return pool_op_.to_onnx(onnx, window_for(onnx.shapes[0]));
  }

 private:
  PoolingLayer(const Settings& settings, const PoolOp& pool_op, bool has_mask)
      : Layer({.tops = {1, settings.text("pool") == "MAX" ? 2U : 1U},
               .differentiable = pool_op.differentiable(),
               .finishes_gradients = true}),
        pool_op_(pool_op),
        location_(settings.location("kernel_size")),
        has_mask_(has_mask),
        global_(settings.flag("global_pooling")),
        window_{read_size_pair(settings, "kernel", "kernel_size", global_ ? 0 : 1, 0),
                read_size_pair(settings, "stride", "stride", 1, 1),
                read_size_pair(settings, "pad", "pad", 0, 0), read_rounds_up(settings),
                pool_op.picks() || settings.flag("count_include_pad")} {
    const auto& [kernel, stride, pad, rounds_up, counts_padding] = window_;
    if (pool_op.is_stochastic() && pad != SizePair{})
      settings.location("pad").fail("STOCHASTIC pooling takes no pad");
    if (global_ && (kernel != SizePair{} || pad != SizePair{} || stride != SizePair{1, 1})) {
      settings.location("global_pooling")
          .fail("global_pooling takes no kernel_size, pad or stride");
    }
    for (int axis = 0; axis < 2 && !global_; ++axis) {
      if (pad[axis] >= kernel[axis])
        settings.location("pad").fail("pad ", pad[axis], " must be below kernel_size ",
                                      kernel[axis]);
    }
  }

  // Three forks gave this choice a field each.
  static bool read_rounds_up(const Settings& settings) {
    const bool rounds_up = settings.text("round_mode") == "CEIL" && !settings.flag("torch_pooling");
    const bool ceil_mode = settings.flag("ceil_mode");
    if (settings.has("ceil_mode") && ceil_mode != rounds_up &&
        (ceil_mode || settings.has("round_mode"))) {
      settings.location("ceil_mode")
          .fail("ceil_mode contradicts ",
                settings.flag("torch_pooling") ? "torch_pooling" : "round_mode");
    }
    return rounds_up && ceil_mode;
  }

  ops::PoolingGeometry geometry(const TensorType& x) const {
    ops::PoolingGeometry g = window_for(x.shape).over(x);
    g.private_winners = pool_op_.is_maximum() && !has_mask_;
    return g;
  }
  PoolingWindow window_for(const Shape& x) const {
    return global_ ? PoolingWindow{{x[2], x[3]}, {1, 1}, {0, 0}} : window_;
  }

  PoolOp pool_op_;
  SourceLocation location_;
  bool has_mask_, global_;
  PoolingWindow window_;
};

template LayerPointer create<PoolingLayer>(const LayerSetup&);

}  // namespace caffe
