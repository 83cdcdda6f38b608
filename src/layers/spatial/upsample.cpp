#include "layers/dialect_rewrites.hpp"
#include "layers/spatial/unpooling_base.hpp"

namespace caffe {

/// With a mask, SegNet's max unpooling. With one bottom, enlarging by nearest neighbour.
class UpsampleLayer final : public UnpoolingBase, public DialectExportable {
 public:
  explicit UpsampleLayer(const LayerSetup& setup) {
    const Settings settings = setup.block("upsample_param");
    const bool by_axis = settings.has("scale_h") || settings.has("scale_w");
    kernel_ = stride_ = read_size_pair(
        settings, "scale", "scale",
        by_axis ? std::vector<Index>() : std::vector{settings.integer("scale")}, 1, 0);
    if (setup.spec.bottoms.size() < 2) {
      method_ = Method::kTile;
    } else if (settings.has("upsample_h") || settings.has("upsample_w")) {
      size_ = read_size_pair(settings, "upsample", "upsample_h", {}, 1, 0);
    } else {
      trim_ = {settings.flag("pad_out_h") ? 1 : 0, settings.flag("pad_out_w") ? 1 : 0};
      if (trim_[0] * (stride_[0] - 2) != 0 || trim_[1] * (stride_[1] - 2) != 0)
        settings.location().fail(
            "pad_out_h and pad_out_w need a scale of 2; give upsample_h and upsample_w instead");
    }
  }

  void to_dialect(DialectExport& target) const override {
    if (method_ == Method::kMask) target.refuse("Upsample layer with a mask");
    target.replace_with(rewrite::enlarge(target, target.bottoms[0], stride_[0], stride_[1]));
  }
};

template LayerPointer create<UpsampleLayer>(const LayerSetup&);

}  // namespace caffe
