#pragma once

#include "layers/implement.hpp"
#include "ops/channel.hpp"
#include "ops/matrix.hpp"

namespace caffe {

/// y = W x + b for each row of x, with two of a call's parameters. The bias is optional.
class Projection {
 public:
  /// W is outputs x inputs, unless it is `transposed`.
  Projection(const Call& call, std::size_t weights, Index rows, std::size_t bias = SIZE_MAX,
             bool transposed = false)
      : call_(call),
        weights_(weights),
        bias_(bias),
        transposed_(transposed),
        rows_(rows),
        inputs_(call.params[weights].shape[transposed ? 0 : 1]),
        outputs_(call.params[weights].shape[transposed ? 1 : 0]) {}

  void forward(const float* x, float* y) const {
    call_.device.run(ops::MatrixProduct{rows_,
                                        outputs_,
                                        inputs_,
                                        {x, false},
                                        {call_.params[weights_].data(), !transposed_},
                                        y,
                                        false});
    if (const float* b = data_or_null(call_.params, bias_))
      call_.device.run(
          ops::ChannelAffine{.view = {rows_, outputs_, 1}, .x = y, .affine = {.shift = b}, .y = y});
  }

  /// `dx` is optional.
  void backward(const float* x, const float* dy, float* dx) const {
    Device& device = call_.device;
    if (float* dw = call_.param_gradients[weights_].data()) {
      device.run(
          transposed_
              ? ops::MatrixProduct{inputs_, outputs_, rows_, {x, true}, {dy, false}, dw, true}
              : ops::MatrixProduct{outputs_, inputs_, rows_, {dy, true}, {x, false}, dw, true});
    }
    if (float* db = data_or_null(call_.param_gradients, bias_))
      device.run(
          ops::ChannelSum{.view = AxisView{rows_, outputs_, 1}, .a = dy, .b = nullptr, .sums = db});
    if (dx != nullptr)
      device.run(ops::MatrixProduct{rows_,
                                    inputs_,
                                    outputs_,
                                    {dy, false},
                                    {call_.params[weights_].data(), transposed_},
                                    dx,
                                    false});
  }

 private:
  const Call& call_;
  std::size_t weights_, bias_;
  bool transposed_;
  Index rows_, inputs_, outputs_;
};

}  // namespace caffe
