// Time stacked along the batch axis: (T N) x ..., with the N samples of step 0 first. Convolutions
// and the like then do all steps at once, and only layers that join steps need to know T.
#pragma once

#include "layers/implement.hpp"

namespace caffe {

/// The shape of one step.
inline Shape step_of(const Shape& all, Index steps) {
  if (all.rank() == 0 || all[0] % steps != 0)
    fail("steps is ", steps, ", which does not divide the first axis of ", all);
  return all.with(0, all[0] / steps);
}

/// Output step t is the sum of `weight(t, s)` times step s of the bottom.
template <class Weight>
Name mix_steps(OnnxBuilder& onnx, std::size_t bottom, Index outputs, Index inputs,
               const Weight& weight) {
  const Name& x = onnx.bottoms[bottom];
  const Name mixed =
      onnx("MatMul", {onnx.matrix(outputs, inputs, weight), onnx.reshape(x, {inputs, -1})});
  return onnx("Reshape",
              {mixed, onnx.join({onnx.list({-1}), onnx.sizes(x, 1, onnx.shapes[bottom].rank())})});
}

}  // namespace caffe
