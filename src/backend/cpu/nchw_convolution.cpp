// Convolutions in NCHW, as with one spatial axis or without graph passes. They run on channels-last
// copies, since a change of layout costs little beside a convolution.
#include <utility>

#include "backend/cpu/kernels.hpp"
#include "ops/box.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu {
namespace {

class ChannelsLast {
 public:
  explicit ChannelsLast(Device& device) : device_(device) {}

  void run(ops::Convolve op) {
    const auto [x, y] = begin(op.geometry);
    float* result = std::exchange(op.y, y.data());
    op.x = copy_in(op.x, x);
    device_.run(op);
    copy_out(y, result);
  }

  void run(ops::ConvolveTransposed op) {
    const auto [x, y] = begin(op.geometry);
    float* result = std::exchange(op.x, x.data());
    op.y = copy_in(op.y, y);
    device_.run(op);
    copy_out(x, result);
  }

  void run(ops::ConvolutionWeightGradient op) {
    const auto [x, y] = begin(op.geometry);
    op.x = copy_in(op.x, x);
    op.dy = copy_in(op.dy, y);
    device_.run(op);
  }

 private:
  // Changes the geometry's layout, and returns room for its x and y.
  std::pair<Tensor, Tensor> begin(ops::ConvolutionGeometry& g) {
    g.layout = Layout::kChannelsLast;
    memory_.clear();
    const auto room = [&](const ImageView& v) {
      return Tensor{{{v.images, v.channels, v.rows, v.columns}, v.layout}, memory_.take(v.count())};
    };
    return {room(g.x()), room(g.y())};
  }

  const float* copy_in(const float* nchw, const Tensor& to) {
    device_.run(ops::copy_box(to.shape, {Tensor{{to.shape}, const_cast<float*>(nchw)}}, {to}));
    return to.data();
  }

  void copy_out(const Tensor& from, void* nchw) {
    device_.run(ops::copy_box(from.shape, {from}, {Tensor{{from.shape}, nchw}}));
  }

  Device& device_;
  Scratch memory_;  // the kernels that it runs clear the workers' own
};

template <class... Ops>
void offer_copies(Device& device) {
  const auto copies = std::make_shared<ChannelsLast>(device);
  (device.prefer<Ops>([copies](const Ops& op) {
    if (op.geometry.layout != Layout::kNchw) return false;
    copies->run(op);
    return true;
  }),
   ...);
}

}  // namespace

void install_nchw_convolution(Device& device, Workers& /*workers*/) {
  offer_copies<ops::Convolve, ops::ConvolveTransposed, ops::ConvolutionWeightGradient>(device);
}

}  // namespace caffe::cpu
