#pragma once

#include "layers/implement.hpp"
#include "ops/function.hpp"

namespace caffe {

/// The base of the layers that apply an ops::Function to each value.
class FunctionLayer : public ElementwiseLayer, public OnnxExportable {
 public:
  using Kind = ops::Function::Kind;

  explicit FunctionLayer(const ops::Function& function)
      : ElementwiseLayer(function.kind != Kind::kStep), f_(function) {}

  void forward(const Call& call) override {
    call.device.run(ops::ApplyFunction{.count = call.tops[0].count(),
                                       .f = f_,
                                       .x = call.bottoms[0].floats(),
                                       .y = call.tops[0].floats()});
  }
  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    call.device.run(ops::FunctionBackward{.count = dx.count(),
                                          .f = f_,
                                          .x = call.bottoms[0].floats(),
                                          .dy = call.top_gradients[0].floats(),
                                          .dx = dx.floats()});
  }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {function_to_onnx(onnx, onnx.affine(onnx.bottoms[0], f_.scale, f_.shift), f_)};
  }

 protected:
  const ops::Function& function() const { return f_; }
  /// Builds the function of u in ONNX, where u = scale x + shift.
  virtual Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const = 0;

  /// The natural logarithm of the field `base`, in which -1 stands for e.
  static float log_of_base(const Settings& settings) {
    const float base = settings.number("base");
    if (base != -1 && base <= 0)
      settings.location("base").fail("base is ", base, "; it must be -1 (for e), or above 0");
    return base == -1 ? 1 : std::log(base);
  }

 private:
  ops::Function f_;
};

}  // namespace caffe
