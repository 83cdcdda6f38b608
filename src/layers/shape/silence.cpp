#include "layers/implement.hpp"

namespace caffe {

/// Uses up its bottoms, so that they are not outputs of the net.
class SilenceLayer final : public Layer, public OnnxExportable {
 public:
  explicit SilenceLayer(const LayerSetup& /*setup*/)
      : Layer({.bottoms = {1, Arity::kAny}, .tops = {0, 0}, .differentiable = false}) {}

  std::vector<Shape> infer(Shapes /*bottoms*/) const override { return {}; }
  void forward(const Call& /*call*/) override {}
  Role role(std::size_t /*bottom*/) const override { return Role::kShapeOnly; }
  Names to_onnx(OnnxBuilder& /*onnx*/) const override { return {}; }
};

template LayerPointer create<SilenceLayer>(const LayerSetup&);

}  // namespace caffe
