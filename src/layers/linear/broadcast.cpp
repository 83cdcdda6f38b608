#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/broadcasting.hpp"

namespace caffe {

/// The sum, difference, product, quotient, maximum or minimum of two bottoms, with NumPy's
/// broadcasting. In a tie, bottom 0 gets the gradient.
class BroadcastLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit BroadcastLayer(const LayerSetup& setup)
      : Layer({.bottoms = {2, 2}, .in_place = true}),
        kind_(static_cast<Kind>(
            setup.block("broadcast_param")
                .choice("operation", {"ADD", "SUB", "MUL", "DIV", "MAX", "MIN"}))) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const std::optional<Shape> y = ops::broadcast_shape(bottoms[0], bottoms[1]);
    if (!y) fail("its bottoms, ", join(bottoms, " and "), ", do not broadcast to one shape");
    return {*y};
  }

  /// Working space for the backward pass.
  std::vector<TensorType> saved(Shapes bottoms) const override {
    if (is_sum() || kind_ == Kind::kMultiply) return {};
    return {{infer(bottoms)[0]}};
  }

  void forward(const Call& call) override {
    combine(call.device, kind_, call.bottoms[0], call.bottoms[1], call.tops[0]);
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    Tensor work = call.saved.empty() ? Tensor() : call.saved[0];
    work.layout = dy.layout;
    for (const std::size_t i : {1, 0}) {  // bottom 0 last: it may overwrite dy
      const Tensor& dx = call.bottom_gradients[i];
      if (!dx) continue;
      const Tensor& own = call.bottoms[i];
      const Tensor& other = call.bottoms[1 - i];
      if (is_sum()) {
        sum_to(call.device, dx, dy, {}, kind_ == Kind::kSubtract && i == 1 ? -1 : 1);
      } else if (kind_ == Kind::kMultiply) {
        sum_to(call.device, dx, dy, other);
      } else if (kind_ == Kind::kDivide) {
        call.device.run(ops::combine(Kind::kDivide, dy, call.bottoms[1], work));
        sum_to(call.device, dx, work, i == 1 ? call.tops[0] : Tensor(), i == 1 ? -1 : 1);
      } else {
        const Kind wins = i == 0 ? Kind::kAtLeast : Kind::kAbove;
        call.device.run(kind_ == Kind::kMax ? ops::combine(wins, own, other, work)
                                            : ops::combine(wins, other, own, work));
        sum_to(call.device, dx, dy, work);
      }
    }
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes bottoms) const override {
    return bottoms[0] == bottoms[1] ? 2 : bottoms[0] == infer(bottoms)[0] ? 1 : 0;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = !is_sum(), .tops = kind_ == Kind::kDivide};
  }

  void to_dialect(DialectExport& target) const override {
    constexpr std::array kOperations = {"SUM", "SUM", "PROD", "PROD", "MAX", "MAX"};
    const float sign = kind_ == Kind::kMin ? -1 : 1;
    const ExportedBlob a = target.power(target.bottoms[0], sign, 0);
    const ExportedBlob b = target.power(target.bottoms[1], kind_ == Kind::kSubtract ? -1 : sign, 0,
                                        kind_ == Kind::kDivide ? -1 : 1);
    const ExportedBlob y =
        rewrite::broadcast(target, kOperations[static_cast<int>(kind_)], a, b, target.top);
    target.replace_with(target.power(y, sign, 0));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    constexpr std::array kOps = {"Add", "Sub", "Mul", "Div", "Max", "Min"};
    return {onnx(kOps[static_cast<int>(kind_)], onnx.bottoms)};
  }

 private:
  using Kind = ops::Combine::Kind;

  bool is_sum() const { return kind_ == Kind::kAdd || kind_ == Kind::kSubtract; }

  static bool is_whole(const Tensor& x, const Tensor& y) {
    const ops::Grid grid = ops::grid_of(y, x);
    return grid.rank == 1 && x.count() == y.count();
  }

  // y = a (kind) b, by the most special operation that fits.
  static void combine(Device& device, Kind kind, const Tensor& a, const Tensor& b,
                      const Tensor& y) {
    if (kind != Kind::kAdd && kind != Kind::kMultiply)
      return device.run(ops::combine(kind, a, b, y));
    const auto& [x, operand] = is_whole(a, y) ? std::tie(a, b) : std::tie(b, a);
    const std::optional<ChannelView> view = ops::as_channels(y, operand);
    if (!view || !is_whole(x, y)) return device.run(ops::combine(kind, a, b, y));
    device.run(ops::ChannelAffine{.view = *view,
                                  .x = x.floats(),
                                  .affine = kind == Kind::kAdd
                                                ? ops::Affine{.shift = operand.data()}
                                                : ops::Affine{.scale = operand.data()},
                                  .y = y.floats()});
  }

  // dx = sign a b, summed over the axes along which dx was broadcast. b is optional.
  static void sum_to(Device& device, const Tensor& dx, const Tensor& a, const Tensor& b,
                     float sign = 1) {
    if (is_whole(dx, a) && !b) {
      return device.run(
          ops::WeightedSum{.count = dx.count(), .alpha = sign, .a = a.floats(), .y = dx.floats()});
    }
    if (dx.shape == a.shape && sign == 1) return combine(device, Kind::kMultiply, a, b, dx);
    const std::optional<ChannelView> view = ops::as_channels(a, dx);
    if (!view || sign != 1 || (b && !is_whole(b, a)))
      return device.run(ops::reduce_to(dx, a, b, sign));
    device.zero(dx.address, dx.bytes());
    device.run(ops::ChannelSum{.view = *view, .a = a.floats(), .b = b.floats(), .sums = dx.data()});
  }

  Kind kind_;
};

template LayerPointer create<BroadcastLayer>(const LayerSetup&);

}  // namespace caffe
