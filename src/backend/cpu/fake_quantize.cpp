// Per-tensor fake quantization, with its constants hoisted so that the loop vectorizes.
#include "backend/cpu/kernels.hpp"
#include "ops/quantize.hpp"

namespace caffe::cpu {
namespace {

// Adding this to a small number leaves no bits for a fraction, and so rounds it.
constexpr float kRounder = 0x1.8p23F;
constexpr float kLargestRounded = 0x1p21F;

bool fake_quantize(const ops::FakeQuantize& op, Workers& workers) {
  const ops::QuantParams qparams = op.channels[0];
  if (op.view.size > 1 || op.stochastic || qparams.scale == 0 ||
      qparams.high + fabsf(qparams.zero_point) > kLargestRounded)
    return false;
  workers.for_ranges(op.size(), 16384, [qparams, x = op.x, y = op.y](Index begin, Index end) {
    const ops::QuantParams local = qparams;
    const float step = local.step();
#pragma omp simd
    for (Index i = begin; i < end; ++i)
      y[i] = (local.clamp(x[i] / step) + kRounder - kRounder) * step;
  });
  return true;
}

}  // namespace

void install_fake_quantize(Device& device, Workers& workers) {
  offer(device, workers, fake_quantize);
}

}  // namespace caffe::cpu
