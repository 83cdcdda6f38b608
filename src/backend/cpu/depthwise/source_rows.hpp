#pragma once

#include <utility>

#include "backend/cpu/prologue_kernel.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu {

/// The rows of a source after its prologue. Each thread keeps those of one window in a ring, so a
/// row that several windows share is loaded once. Without a prologue, rows are read in place.
class SourceRows {
 public:
  SourceRows(const float* source, const ImageView& view, const ops::Prologue& prologue,
             Index ring_rows, Index threads, Scratch& scratch)
      : source_(source),
        view_(view),
        load_(prologue, view.channels, scratch),
        ring_rows_(min(ring_rows, view.rows)),
        line_(conflict_free_stride(view.columns * view.channels)),
        rings_(scratch, load_.copies() ? 0 : threads, ring_rows_ * line_),
        tags_stride_(round_up(ring_rows_, kCacheLine / sizeof(Index))),
        tags_(scratch.tabulate(load_.copies() ? 0 : threads * tags_stride_,
                               [](Index /*i*/) { return Index{-1}; })) {}

  /// What `offset` counts from.
  const float* base(Index thread) const { return load_.copies() ? source_ : rings_[thread]; }

  Index offset(Index image, Index row, Index thread) const {
    const Index stored = view_.offset(image, 0, row, 0);
    if (load_.copies()) return stored;
    const Index slot = row % ring_rows_;
    if (std::exchange(tags_[thread * tags_stride_ + slot], stored) != stored)
      load_(source_ + stored, view_.channels, rings_[thread] + slot * line_, view_.channels,
            view_.columns);
    return slot * line_;
  }

 private:
  const float* source_;
  ImageView view_;
  PrologueKernel load_;
  Index ring_rows_, line_;
  Slabs rings_;
  Index tags_stride_;
  Index* tags_;  // which row each slot holds
};

}  // namespace caffe::cpu
