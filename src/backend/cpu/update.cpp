// The solver's update, with the choice of rule taken out of the loop so that the loop vectorizes.
#include "ops/update.hpp"

#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

using Type = ops::UpdateRule::Type;

template <Type kType>
void update_chunk(ops::UpdateWeights op, const ops::ParameterChunk chunk) {
  op.rule.type = kType;
  const float scale = op.gradient_scale();
#pragma omp simd
  for (Index i = 0; i < chunk.count; ++i) op.apply(chunk, i, scale);
}

bool update(const ops::UpdateWeights& op, Workers& workers) {
  constexpr std::array kRules = {update_chunk<Type::kSgd>,      update_chunk<Type::kNesterov>,
                                 update_chunk<Type::kAdaGrad>,  update_chunk<Type::kRmsProp>,
                                 update_chunk<Type::kAdaDelta>, update_chunk<Type::kAdam>,
                                 update_chunk<Type::kAdamW>};
  if (op.fault->raised()) return true;
  workers.for_each(op.parameters.count, [&](Index i, int /*thread*/) {
    kRules[static_cast<int>(op.rule.type)](op, op.parameters.chunks[i]);
  });
  return true;
}

bool average(const ops::AverageWeights& op, Workers& workers) {
  if (op.fault->raised()) return true;
  workers.for_each(op.parameters.count, [&](Index index, int /*thread*/) {
    const ops::AverageWeights local = op;
    const ops::ParameterChunk chunk = op.parameters.chunks[index];
#pragma omp simd
    for (Index i = 0; i < chunk.count; ++i) local.apply(chunk, i);
  });
  return true;
}

}  // namespace

void install_update(Device& device, Workers& workers) {
  offer(device, workers, update);
  offer(device, workers, average);
}

}  // namespace caffe::cpu
