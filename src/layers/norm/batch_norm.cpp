#include "layers/norm/batch_norm_dialects.hpp"
#include "layers/norm/normalizing_layer.hpp"

namespace caffe {

/// Normalizes with the batch's statistics in training, and with the running ones otherwise.
class BatchNormLayer final : public NormalizingLayer,
                             public Foldable,
                             public StoredInDialects,
                             public DialectExportable,
                             public OnnxExportable {
 public:
  explicit BatchNormLayer(const LayerSetup& setup)
      : NormalizingLayer(read_form(setup), {}),
        gamma_filler_(Filler::read(setup.block("batch_norm_param"), "scale_filler", 1)),
        beta_filler_(Filler::read(setup.block("batch_norm_param"), "bias_filler")),
        affine_blocks_(batch_norm::affine_blocks(setup.spec.settings)) {}

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    using Kind = ParameterSpec::Kind;
    const Shape shape{channels(bottoms)};
    std::vector<ParameterSpec> specs{{shape, Filler(), Kind::kStatistic},
                                     {shape, Filler(), Kind::kStatistic},
                                     {{1}, Filler(), Kind::kStatistic}};
    if (!form().has_affine) return specs;
    if (affine_blocks_[0] == 0) {  // the statistics' blocks follow those of gamma and beta
      for (int i = 0; i < 3; ++i) specs[i].block = 2 + i;
    }
    specs.push_back({shape, gamma_filler_, Kind::kOther, affine_blocks_[0]});
    specs.push_back({shape, beta_filler_, Kind::kOther, affine_blocks_[1]});
    return specs;
  }

  void from_stored(LayerWeights& weights) const override {
    batch_norm::from_stored(weights, form().has_affine);
  }
  void to_stored(LayerWeights& weights) const override { batch_norm::to_stored(weights); }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return normalization_to_onnx(onnx, batch_norm::as_averages(onnx.params));
  }

  ChannelMap channel_map(Shapes /*bottoms*/, std::vector<Array> params) const override {
    return normalization_map(batch_norm::as_averages(std::move(params)));
  }

  void to_dialect(DialectExport& target) const override {
    if (target.dialect != kBvlc && form().uses_batch)
      target.refuse("BatchNorm that uses a test batch's own statistics");
    if (target.dialect != kBvlc && form().eps < 1e-5F)
      target.spec.location().warn("that Caffe may raise eps to 1e-5");
    batch_norm::to_dialect(target);
  }

 private:
  static Normalization read_form(const LayerSetup& setup) {
    const Settings settings = setup.block("batch_norm_param");
    // Only caffe-jacinto 0.15, whose layer always has gamma and beta, allows a fourth block.
    return {.blobs = {batch_norm::kMean, batch_norm::kVariance, batch_norm::kWeight,
                      batch_norm::kGamma, batch_norm::kBeta},
            .has_affine = settings.flag("scale_bias") || settings.has("scale_filler") ||
                          settings.has("bias_filler") ||
                          setup.spec.settings.blocks("param").size() > 3,
            .uses_batch = settings.has("use_global_stats") ? !settings.flag("use_global_stats")
                                                           : setup.spec.phase == NetPhase::kTrain,
            .unbiased = true,
            .eps = settings.within("eps", 0),
            .decay = read_decay(settings),
            .synchronized = setup.sync_batch_norm};
  }

  static float read_decay(const Settings& settings) {
    const float decay = settings.within("moving_average_fraction", 0);
    if (decay > 1) {
      settings.location("moving_average_fraction")
          .warn("moving_average_fraction is ", decay,
                "; above 1, the running statistics grow without bound in training");
    }
    return decay;
  }

  Filler gamma_filler_, beta_filler_;
  std::array<int, 2> affine_blocks_;
};

template LayerPointer create<BatchNormLayer>(const LayerSetup&);

}  // namespace caffe
