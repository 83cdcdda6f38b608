#include "layers/implement.hpp"
#include "ops/elementwise.hpp"

namespace caffe {

/// In training, y = 0 with probability r, else x / (1 - r). In testing, y = x.
class DropoutLayer final : public ElementwiseLayer, public OnnxExportable {
 public:
  explicit DropoutLayer(const LayerSetup& setup) : random_(setup.random), rank_(setup.shard.rank) {
    const Settings settings = setup.block("dropout_param");
    ratio_ = settings.number("dropout_ratio");
    if (setup.spec.phase == NetPhase::kTest && !settings.flag("sample_weights_test")) ratio_ = 0;
    if (ratio_ < 0 || ratio_ >= 1) {
      settings.location("dropout_ratio")
          .fail("dropout_ratio is ", ratio_, "; it must be at least 0 and below 1");
    }
    if (settings.integer("random_seed") >= 0) random_ = Random(settings.integer("random_seed"));
  }

  void forward(const Call& call) override { apply(call, call.bottoms[0], call.tops[0]); }

  void backward(const Call& call) override {
    apply(call, call.top_gradients[0], call.bottom_gradients[0]);
  }

  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  bool has_identity_gradient(std::size_t /*bottom*/) const override { return ratio_ == 0; }

  Names to_onnx(OnnxBuilder& onnx) const override {
    if (ratio_ != 0) fail("it stays random in the TEST phase, which ONNX cannot reproduce");
    return onnx.bottoms;
  }

 private:
  void apply(const Call& call, const Tensor& from, const Tensor& to) const {
    if (ratio_ == 0 && from.address == to.address) return;
    const Random draws = random_.derive(call.pass).from(rank_ * to.count());
    call.device.run(ops::Dropout{.nchw = to.nchw_order(),
                                 .x = from.floats(),
                                 .ratio = ratio_,
                                 .random = draws,
                                 .y = to.floats()});
  }

  float ratio_;
  Random random_;
  int rank_;
};

template LayerPointer create<DropoutLayer>(const LayerSetup&);

}  // namespace caffe
