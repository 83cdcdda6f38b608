#include "layers/dialect_export.hpp"
#include "layers/norm/normalizing_layer.hpp"

namespace caffe {

/// Two layers under one name, told apart by the fields in use. SegNet's and DeconvNet's has a scale
/// and a shift, and uses either the batch's statistics or none. PSPNet's keeps running ones too.
class BnLayer final : public NormalizingLayer,
                      public Foldable,
                      public OnnxExportable,
                      public DialectExportable {
 public:
  explicit BnLayer(const LayerSetup& setup) : BnLayer(setup.block("bn_param"), read_form(setup)) {}

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    const Shape shape{1, channels(bottoms), 1, 1};
    std::vector<ParameterSpec> specs{{shape, scale_filler_, ParameterSpec::Kind::kScale},
                                     {shape, shift_filler_}};
    if (is_pspnet(form())) specs.resize(4, {shape, Filler(), ParameterSpec::Kind::kStatistic});
    return specs;
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return normalization_to_onnx(onnx, onnx.params);
  }

  ChannelMap channel_map(Shapes /*bottoms*/, std::vector<Array> params) const override {
    return normalization_map(params);
  }

  void to_dialect(DialectExport& target) const override {
    if (form().uses_batch) target.refuse("BN layer that uses the batch's statistics");
    const ChannelMap map = normalization_map(target.layer.weights.blobs);
    const Shape channels{target.top[1]};
    target.replace_with(
        target.scale(target.bottoms[0], 1,
                     tabulate(channels, [&](Index c, Index /*only*/) { return map.scale(c); }),
                     tabulate(channels, [&](Index c, Index /*only*/) { return map.shift(c); })));
  }

 private:
  BnLayer(const Settings& settings, const Normalization& form)
      : NormalizingLayer(form, {1, form.uses_batch && !is_pspnet(form) ? 3U : 1U}),
        scale_filler_(Filler::read(settings, is_pspnet(form) ? "slope_filler" : "scale_filler")),
        shift_filler_(Filler::read(settings, is_pspnet(form) ? "bias_filler" : "shift_filler")) {}

  static bool is_pspnet(const Normalization& form) { return form.blobs.mean != kNone; }

  static Normalization read_form(const LayerSetup& setup) {
    const Settings settings = setup.block("bn_param");
    const auto first_given = [&](std::initializer_list<std::string> fields) {
      const auto* found = std::ranges::find_if(
          fields, [&](const std::string& field) { return settings.has(field); });
      return found != fields.end() ? *found : "";
    };
    const std::string segnet = first_given({"scale_filler", "shift_filler", "bn_mode"});
    const std::string pspnet =
        first_given({"slope_filler", "bias_filler", "momentum", "eps", "frozen", "engine"});
    if (pspnet.empty()) {
      return {.blobs = {kNone, kNone, kNone, 0, 1},
              .has_affine = true,
              .uses_batch = settings.text("bn_mode") == "LEARN",
              .eps = 1e-9F,
              .synchronized = setup.sync_batch_norm};
    }
    if (!segnet.empty())
      settings.location(pspnet).fail(pspnet, " belongs to PSPNet's BN and ", segnet,
                                     " to SegNet's; use the fields of one");
    return {.blobs = {2, 3, kNone, 0, 1},
            .has_affine = true,
            .uses_batch = !settings.flag("frozen") && setup.spec.phase == NetPhase::kTrain,
            .eps = settings.within("eps", 0),
            .decay = settings.within("momentum", 0, 1),
            .synchronized = setup.sync_batch_norm};
  }

  Filler scale_filler_, shift_filler_;
};

template LayerPointer create<BnLayer>(const LayerSetup&);

}  // namespace caffe
