#include "backend/cpu/epilogue_kernel.hpp"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/epilogue_kernel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

template <bool kOnlyBias>
void apply_to_pixels(const EpilogueKernel::Tables& given, float* y, Index count) {
  const EpilogueKernel::Tables t = given;
  const float* residual = t.residual != nullptr ? t.residual + (y - t.target) : nullptr;
  const auto apply_epilogue = [&](Index i, Index j, Index lanes) {
    Vector value = hn::Add(load(y + i), load(t.offset + j));
    if constexpr (!kOnlyBias) {
      value = hn::MulAdd(value, load(t.scale + j), load(t.shift + j));
      value = leak_unless_positive(value, value, t.slope);
      if (residual != nullptr) value = hn::Add(value, load(residual + i));
    }
    store(value, y + i, lanes);
  };
  sweep_periods(0, count, t.period, apply_epilogue);
}

void choose_epilogue(bool only_bias, EpilogueKernel::Apply* apply) {
  *apply = only_bias ? apply_to_pixels<true> : apply_to_pixels<false>;
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(choose_epilogue);

EpilogueKernel::EpilogueKernel(const ConvArgs& args, Scratch& scratch)
    : channels_(args.target_view().channels) {
  if (args.bias == nullptr && args.epilogue == nullptr) return;
  const ops::ChannelAffine epilogue =
      args.epilogue != nullptr ? *args.epilogue : ops::ChannelAffine{};
  const Index period = std::lcm(channels_, 4 * kCacheLineFloats);
  const auto at = [&](const float* values, Index i, float otherwise) {
    return values != nullptr ? values[i % channels_] : otherwise;
  };
  const ops::Affine& affine = epilogue.affine;
  tables_ = {period,
             scratch.tabulate(
                 period, [&](Index i) { return at(args.bias, i, 0) - at(affine.center, i, 0); }),
             scratch.tabulate(period, [&](Index i) { return at(affine.scale, i, 1); }),
             scratch.tabulate(period, [&](Index i) { return at(affine.shift, i, 0); }),
             epilogue.slope,
             args.target,
             epilogue.residual};
  HWY_DYNAMIC_DISPATCH(choose_epilogue)(args.epilogue == nullptr, &apply_);
}

}  // namespace caffe::cpu
#endif
