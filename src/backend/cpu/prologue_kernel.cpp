#include "backend/cpu/prologue_kernel.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/prologue_kernel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

void load_pixels(const ops::Prologue& given, Index channels, const float* from, Index from_pitch,
                 float* to, Index to_pitch, Index count) {
  const ops::Prologue p = given;  // vector stores may alias anything but a local
  const Index ahead = kPageFloats + 4 * from_pitch;
  const bool copies = p.empty();
  for_blocks<4>(0, count, [&](auto size, Index first) CAFFE_INLINE {
    for (Index c = 0; c < channels; c += kLanes) {
      Vector values[size];
      unrolled<size>([&](int i) CAFFE_INLINE {
        values[i] = stream(from + (first + i) * from_pitch + c, ahead);
      });
      if (!copies) apply_prologue(p, values, c);
      store_each(
          values, [&](int i) CAFFE_INLINE { return to + (first + i) * to_pitch + c; },
          channels - c);
    }
  });
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(load_pixels);

PrologueKernel::PrologueKernel(const ops::Prologue& prologue, Index channels, Scratch& scratch)
    : prologue_(completed(prologue, channels, scratch)), channels_(channels) {}

void PrologueKernel::operator()(const float* from, Index from_pitch, float* to, Index to_pitch,
                                Index count) const {
  if (copies() && from_pitch == channels_ && to_pitch == channels_) {
    std::copy_n(from, count * channels_, to);
    return;
  }
  HWY_DYNAMIC_DISPATCH(load_pixels)(prologue_, channels_, from, from_pitch, to, to_pitch, count);
}

}  // namespace caffe::cpu
#endif
