#include "layers/dialect_export.hpp"
#include "layers/implement.hpp"
#include "ops/elementwise.hpp"

namespace caffe {

/// In training, y = 0 with probability r, else x / (1 - r). In testing, y = x. Without
/// `scale_train`, both are multiplied by 1 - r.
class DropoutLayer final : public ElementwiseLayer,
                           public DialectExportable,
                           public OnnxExportable {
 public:
  explicit DropoutLayer(const LayerSetup& setup) : random_(setup.random), rank_(setup.shard.rank) {
    const Settings settings = setup.block("dropout_param");
    const bool drops = setup.spec.phase == NetPhase::kTrain || settings.flag("sample_weights_test");
    scales_train_ = settings.flag("scale_train");
    const float ratio = settings.number("dropout_ratio");
    if ((drops || !scales_train_) && (ratio < 0 || ratio >= 1)) {
      settings.location("dropout_ratio")
          .fail("dropout_ratio is ", ratio, "; it must be at least 0 and below 1");
    }
    ratio_ = drops ? ratio : 0;
    factor_ = (scales_train_ ? 1 : 1 - ratio) / (1 - ratio_);
    if (settings.integer("random_seed") >= 0) random_ = Random(settings.integer("random_seed"));
  }

  void forward(const Call& call) override { apply(call, call.bottoms[0], call.tops[0]); }

  void backward(const Call& call) override {
    apply(call, call.top_gradients[0], call.bottom_gradients[0]);
  }

  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  bool has_identity_gradient(std::size_t /*bottom*/) const override { return is_identity(); }

  void to_dialect(DialectExport& target) const override {
    ExportedLayer& layer = target.layer;
    for (const char* field : {"scale_train", "sample_weights_test"})
      layer.unset("dropout_param", field);
    if (target.dialect != kJacinto017) layer.unset("dropout_param", "random_seed");
    // Those Caffes drop values only in TRAIN, which a layer can ask for by itself.
    layer.trains |= ratio_ != 0;
    if (scales_train_) return;
    if (ratio_ != 0) target.refuse("Dropout that drops values without scaling the rest");
    layer.weights.type = "Power";
    layer.blocks.erase("dropout_param");
    layer.set("power_param", "scale", exactly(factor_));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    if (ratio_ != 0) fail("it stays random in the TEST phase, which ONNX cannot reproduce");
    return {onnx.affine(onnx.bottoms[0], factor_, 0)};
  }

 private:
  bool is_identity() const { return ratio_ == 0 && factor_ == 1; }

  void apply(const Call& call, const Tensor& from, const Tensor& to) const {
    if (is_identity() && from.address == to.address) return;
    if (ratio_ == 0) {
      return call.device.run(ops::WeightedSum{
          .count = to.count(), .alpha = factor_, .a = from.floats(), .y = to.floats()});
    }
    const Random draws = random_.derive(call.pass).from(rank_ * to.count());
    call.device.run(ops::Dropout{.nchw = to.nchw_order(),
                                 .x = from.floats(),
                                 .ratio = ratio_,
                                 .random = draws,
                                 .y = to.floats(),
                                 .factor = factor_});
  }

  float ratio_;   // 0 if it drops nothing in this phase
  float factor_;  // for the values that it keeps
  bool scales_train_;
  Random random_;
  int rank_;
};

template LayerPointer create<DropoutLayer>(const LayerSetup&);

}  // namespace caffe
