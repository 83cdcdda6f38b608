#include "backend/cpu/finisher.hpp"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/finisher.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

template <bool kOnlyBias>
void finish_pixels(const Finisher::Tables& given, float* y, Index count) {
  const Finisher::Tables t = given;
  const float* residual = t.residual != nullptr ? t.residual + (y - t.target) : nullptr;
  const auto finish = [&](Index i, Index j, Index lanes) {
    Vector value = hn::Add(load(y + i), load(t.offset + j));
    if constexpr (!kOnlyBias) {
      value = hn::MulAdd(value, load(t.scale + j), load(t.shift + j));
      value = leak_unless_positive(value, value, t.slope);
      if (residual != nullptr) value = hn::Add(value, load(residual + i));
    }
    store(value, y + i, lanes);
  };
  sweep_periods(0, count, t.period, finish);
}

void choose_finish(bool only_bias, Finisher::Apply* apply) {
  *apply = only_bias ? finish_pixels<true> : finish_pixels<false>;
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(choose_finish);

Finisher::Finisher(const Filter& filter, Scratch& scratch)
    : channels_(filter.target_view().channels) {
  if (filter.bias == nullptr && filter.epilogue == nullptr) return;
  const ops::ChannelAffine epilogue =
      filter.epilogue != nullptr ? *filter.epilogue : ops::ChannelAffine{};
  const Index period = std::lcm(channels_, 4 * kLineFloats);
  const auto at = [&](const float* values, Index i, float otherwise) {
    return values != nullptr ? values[i % channels_] : otherwise;
  };
  const ops::Affine& affine = epilogue.affine;
  tables_ = {period,
             scratch.tabulate(
                 period, [&](Index i) { return at(filter.bias, i, 0) - at(affine.center, i, 0); }),
             scratch.tabulate(period, [&](Index i) { return at(affine.scale, i, 1); }),
             scratch.tabulate(period, [&](Index i) { return at(affine.shift, i, 0); }),
             epilogue.slope,
             filter.target,
             epilogue.residual};
  HWY_DYNAMIC_DISPATCH(choose_finish)(filter.epilogue == nullptr, &apply_);
}

}  // namespace caffe::cpu
#endif
