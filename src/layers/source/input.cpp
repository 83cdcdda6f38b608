#include "layers/source/per_top.hpp"

namespace caffe {

/// Blobs that the caller fills, and may reshape.
class InputLayer final : public Layer {
 public:
  explicit InputLayer(const LayerSetup& setup)
      : Layer({.bottoms = {0, 0}, .tops = {1, Arity::kAny}}) {
    const Settings settings = setup.block("input_param");
    shapes_ = per_top(read_shapes(settings, "shape"), setup, settings, "shape");
    setup.spec.settings.skip("preprocessing_param");  // for whoever fills it from an image
  }

  std::vector<Shape> infer(Shapes /*bottoms*/) const override { return shapes_; }
  void forward(const Call& /*call*/) override {}

 private:
  std::vector<Shape> shapes_;
};

template LayerPointer create<InputLayer>(const LayerSetup&);

}  // namespace caffe
