#pragma once

#include "backend/cpu/memory.hpp"
#include "ops/channel.hpp"

namespace caffe::cpu {

/// `values`, or if that is null, `count` copies of a constant.
inline const float* or_constant(const float* values, float constant, Index count,
                                Scratch& scratch) {
  return values != nullptr ? values : scratch.repeated(constant, count);
}

/// The same map, with all three coefficients present.
inline ops::Affine completed(const ops::Affine& affine, Index channels, Scratch& scratch) {
  return {or_constant(affine.center, 0, channels, scratch),
          or_constant(affine.scale, 1, channels, scratch),
          or_constant(affine.shift, 0, channels, scratch)};
}

/// The same prologue, with all its coefficients present unless it is empty.
inline ops::Prologue completed(const ops::Prologue& prologue, Index channels, Scratch& scratch) {
  if (prologue.empty()) return prologue;
  return {completed(prologue.affine, channels, scratch), prologue.activation};
}

/// Copies channels-last pixels into a kernel's buffer, and applies a prologue on the way.
class PrologueKernel {
 public:
  PrologueKernel(const ops::Prologue& prologue, Index channels, Scratch& scratch);

  /// Whether the values stay as they are.
  bool copies() const { return prologue_.empty(); }
  /// A pitch is the distance between pixels.
  void operator()(const float* from, Index from_pitch, float* to, Index to_pitch,
                  Index count) const;

 private:
  ops::Prologue prologue_;
  Index channels_;
};

}  // namespace caffe::cpu
