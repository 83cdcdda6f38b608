#include <algorithm>

#include "layers/fusion.hpp"
#include "layers/implement.hpp"
#include "ops/elementwise.hpp"

namespace caffe {

/// The product, weighted sum or maximum of bottoms of one shape.
class EltwiseLayer final : public Layer, public Fusable, public OnnxExportable {
 public:
  explicit EltwiseLayer(const LayerSetup& setup)
      : Layer({.bottoms = {2, Arity::kAny},
               // A product's backward pass reads the top gradient again for each bottom.
               .in_place = setup.block("eltwise_param").text("operation") == "SUM"}) {
    const Settings settings = setup.block("eltwise_param");
    operation_ = static_cast<Operation>(settings.choice("operation", {"PROD", "SUM", "MAX"}));
    const std::size_t bottoms = setup.spec.bottoms.size();
    if (operation_ != Operation::kMax) weights_ = settings.numbers("coeff");  // as in Caffe
    if (!weights_.empty() && operation_ == Operation::kProduct) {
      settings.location("coeff").fail("coeff applies only to the operation SUM");
    }
    if (!weights_.empty() && weights_.size() != bottoms) {
      settings.location("coeff").fail("there are ", weights_.size(), " coeff values for ", bottoms,
                                      " bottoms");
    }
    weights_.resize(bottoms, 1);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_same_shapes(bottoms);
    return {bottoms[0]};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    if (operation_ != Operation::kMax) return {};
    return {{.shape = bottoms[0], .element = Element::kInt32}};
  }

  void forward(const Call& call) override {
    const Index count = call.tops[0].count();
    const Floats y = call.tops[0].floats();
    for (std::size_t i = 1; i < call.bottoms.size(); ++i) {
      const ConstFloats so_far = i == 1 ? call.bottoms[0].floats() : y;
      const ConstFloats x = call.bottoms[i].floats();
      if (operation_ == Operation::kSum) {
        call.device.run(ops::WeightedSum{.count = count,
                                         .alpha = i == 1 ? weights_[0] : 1,
                                         .a = so_far,
                                         .beta = weights_[i],
                                         .b = x,
                                         .y = y});
      } else if (operation_ == Operation::kProduct) {
        call.device.run(ops::Multiply{.count = count, .a = so_far, .b = x, .y = y});
      } else {
        call.device.run(ops::Maximum{.count = count,
                                     .best = so_far,
                                     .challenger = x,
                                     .index = static_cast<std::int32_t>(i),
                                     .y = y,
                                     .winner = winners(call)});
      }
    }
  }

  void backward(const Call& call) override {
    const Index count = call.tops[0].count();
    const ConstFloats dy = call.top_gradients[0].floats();
    for (std::size_t i = call.bottoms.size(); i-- > 0;) {  // bottom 0 last: it may overwrite dy
      const Floats dx = call.bottom_gradients[i].floats();
      if (dx == nullptr) continue;
      if (operation_ == Operation::kSum) {
        call.device.run(ops::WeightedSum{.count = count, .alpha = weights_[i], .a = dy, .y = dx});
      } else if (operation_ == Operation::kMax) {
        call.device.run(ops::SelectWinner{.count = count,
                                          .winner = winners(call),
                                          .index = static_cast<std::int32_t>(i),
                                          .dy = dy,
                                          .dx = dx});
      } else {
        ConstFloats so_far = dy;
        for (std::size_t other = 0; other < call.bottoms.size(); ++other) {
          if (other == i) continue;
          call.device.run(ops::Multiply{
              .count = count, .a = so_far, .b = call.bottoms[other].floats(), .y = dx});
          so_far = dx;
        }
      }
    }
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override {
    return operation_ == Operation::kMax ? 0 : Arity::kAny;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = operation_ == Operation::kProduct};
  }
  bool has_identity_gradient(std::size_t bottom) const override {
    return operation_ == Operation::kSum && weights_[bottom] == 1;
  }
  std::optional<Epilogue> as_epilogue(Shapes bottoms) const override {
    if (bottoms.size() != 2 || !has_identity_gradient(0) || !has_identity_gradient(1))
      return std::nullopt;
    return Epilogue{.residual = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    constexpr std::array kOps = {"Mul", "Add", "Max"};
    Name result = onnx.affine(onnx.bottoms[0], weights_[0], 0);
    for (std::size_t i = 1; i < weights_.size(); ++i)
      result = onnx(kOps[static_cast<int>(operation_)],
                    {result, onnx.affine(onnx.bottoms[i], weights_[i], 0)});
    return {result};
  }

 private:
  enum class Operation { kProduct, kSum, kMax };

  static std::int32_t* winners(const Call& call) { return call.saved[0].data<std::int32_t>(); }

  Operation operation_;
  std::vector<float> weights_;
};

template LayerPointer create<EltwiseLayer>(const LayerSetup&);

}  // namespace caffe
