// Two microbenchmarks, which measure the speed of the machine and not of the program.
//
// Timings from different releases are normalized by the reference loop (the one with loads), so its
// work must never change.
#include "backend/cpu/microbenchmarks.hpp"

#include <chrono>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/microbenchmarks.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr int kChains = 12;  // enough to hide the latency

// Like a matrix product's innermost loop. Without `kLoads`, it is the multiply-adds alone.
template <bool kLoads>
Index multiply_and_add(const float* values, float* result) {
  constexpr Index kStep = 3 * kLanes;
  constexpr Index kRounds = 16;
  Vector sums[kChains];
  for (int j = 0; j < kChains; ++j) sums[j] = load(values + j);
  const Vector fixed = load(values);
  for (Index round = 0; round < kRounds; ++round) {
    for (const float* p = values; p < values + kMicrobenchmarkFloats; p += kStep) {
#pragma GCC unroll 12
      for (int j = 0; j < kChains; ++j) {
        sums[j] = kLoads
                      ? hn::MulAdd(splat(p[2 * kLanes + j / 2]), load(p + j % 2 * kLanes), sums[j])
                      : hn::MulAdd(fixed, fixed, sums[j]);
      }
    }
  }
  for (const Vector& sum : sums) *result += hn::GetLane(sum);
  return 2 * kLanes * kChains * kRounds * (kMicrobenchmarkFloats / kStep);
}

Index run_loop(bool loads, const float* values, float* result) {
  return loads ? multiply_and_add<true>(values, result) : multiply_and_add<false>(values, result);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(run_loop);

double run_microbenchmark(Microbenchmark which, Workers& workers) {
  workers.scratch().clear();
  const float* values = workers.scratch().tabulate(kMicrobenchmarkFloats + kCacheLineFloats,
                                                   [](Index /*i*/) { return 1.0F; });
  const Index tasks = Index{16} * workers.threads();
  Index operations = 0;
  const auto start = std::chrono::steady_clock::now();
  workers.for_each(tasks, [&](Index task, int /*thread*/) {
    float result = 0;
    const Index done =
        HWY_DYNAMIC_DISPATCH(run_loop)(which == Microbenchmark::kReferenceLoop, values, &result);
    if (task == 0) operations = done * tasks;
  });
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  return static_cast<double>(operations) / elapsed.count();
}

}  // namespace caffe::cpu
#endif
