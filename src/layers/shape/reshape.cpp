#include "layers/shape/reshaping_layer.hpp"

namespace caffe {

/// Replaces `num_axes` axes, from `axis` on, by `shape`.
class ReshapeLayer final : public ReshapingLayer {
 public:
  explicit ReshapeLayer(const LayerSetup& setup) {
    const Settings settings = setup.block("reshape_param");
    sizes_ = settings.block("shape").integers("dim");
    axis_ = settings.integer("axis");
    axes_ = settings.at_least("num_axes", -1);
    if (std::ranges::count(sizes_, -1) > 1 ||
        std::ranges::any_of(sizes_, [](Index size) { return size < -1; })) {
      settings.location("shape").fail("shape may have one dim of -1, and no other below 0");
    }
  }

 private:
  Replacement replacement(const Shape& x) const override {
    const Index first = axis_ >= 0 ? axis_ : x.rank() + 1 + axis_;
    const Index last = axes_ >= 0 ? first + axes_ : x.rank();
    if (first < 0 || first > last || last > x.rank())
      fail("axis ", axis_, " with num_axes ", axes_, " lies outside a bottom of shape ", x);
    return {static_cast<int>(first), static_cast<int>(last), sizes_};
  }

  std::vector<Index> sizes_;
  Index axis_, axes_;
};

template LayerPointer create<ReshapeLayer>(const LayerSetup&);

}  // namespace caffe
