// The solver's update, with the choice of rule taken out of the loop so that the loop vectorizes.
#include "ops/update.hpp"

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

using Type = ops::UpdateRule::Type;

template <Type kType>
void update_stretch(ops::UpdateWeights op, const ops::ParameterStretch stretch) {
  op.rule.type = kType;
  const float scale = op.gradient_scale();
#pragma omp simd
  for (Index i = 0; i < stretch.count; ++i) op.apply(stretch, i, scale);
}

bool update(const ops::UpdateWeights& op, Workers& workers) {
  constexpr std::array kRules = {update_stretch<Type::kSgd>,      update_stretch<Type::kNesterov>,
                                 update_stretch<Type::kAdaGrad>,  update_stretch<Type::kRmsProp>,
                                 update_stretch<Type::kAdaDelta>, update_stretch<Type::kAdam>};
  if (op.fault->raised()) return true;
  workers.for_each(op.parameters.count, [&](Index i, int /*thread*/) {
    kRules[static_cast<int>(op.rule.type)](op, op.parameters.stretches[i]);
  });
  return true;
}

}  // namespace

void install_update(Device& device, Workers& workers) { offer(device, workers, update); }

}  // namespace caffe::cpu
