#include "layers/spatial/unpooling_base.hpp"

namespace caffe {

/// DeconvNet's layer: MAX by a mask or to each window's corner, AVE, or TILE.
class UnpoolingLayer final : public UnpoolingBase {
 public:
  explicit UnpoolingLayer(const LayerSetup& setup) {
    const Settings settings = setup.block("unpooling_param");
    method_ = static_cast<Method>(settings.choice("unpool", {"MAX", "AVE", "TILE"}));
    if (setup.spec.bottoms.size() > 1) {
      if (method_ != Method::kCorner)
        settings.location("unpool").fail("only MAX unpooling takes a mask");
      method_ = Method::kMask;
    }
    const bool has_window = method_ == Method::kAverage || method_ == Method::kTile;
    kernel_ = read_size_pair(settings, "kernel", "kernel_size", 1, has_window ? 0 : 1);
    stride_ = read_size_pair(settings, "stride", "stride", 1, 1);
    size_ = read_size_pair(settings, "unpool", "unpool_size", 1, 0);
    if (read_size_pair(settings, "pad", "pad", 0, 0) != SizePair{})
      settings.location("pad").fail("Unpooling takes no pad");
  }
};

template LayerPointer create<UnpoolingLayer>(const LayerSetup&);

}  // namespace caffe
