#include "layers/shape/reshaping_layer.hpp"

namespace caffe {

/// Merges the axes from `axis` to `end_axis` into one. If `end_axis` is the one before `axis`,
/// there are none to merge, and the new axis has size 1.
class FlattenLayer final : public ReshapingLayer {
 public:
  explicit FlattenLayer(const LayerSetup& setup)
      : first_(setup.block("flatten_param")), last_(setup.block("flatten_param"), "end_axis") {}

 private:
  Replacement replacement(const Shape& x) const override {
    if (last_.in(x) + 1 < first_.in(x)) fail("end_axis lies before axis, in a bottom of shape ", x);
    return {first_.in(x), last_.in(x) + 1, {-1}};
  }

  AxisSetting first_, last_;
};

template LayerPointer create<FlattenLayer>(const LayerSetup&);

}  // namespace caffe
