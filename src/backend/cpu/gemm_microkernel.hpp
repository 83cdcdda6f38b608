// The GEMM microkernel behind matrix products, direct and Winograd convolution, and the LSTM.
#pragma once

#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/stages.hpp"

namespace caffe::cpu {

/// A right-hand matrix, cut into panels as wide as the kernel's registers.
struct Panels {
  const float* first;
  Index row_stride;
  Index panel_stride;
};

/// c(i, j) = sum over k of a(i, k) b(k, j), where
///   a(i, k) = a[a_rows[i] + a_depths[k]]   and   c(i, j) = c[c_rows[i] + j].
///
/// The tables make `a` a matrix without copying it. With pixels as rows and filter taps as depths,
/// this is a convolution; with the two tables exchanged, it is the weight gradient.
struct GemmArgs {
  Index rows, columns, depth;
  const float* a;
  const Index* a_rows;
  const Index* a_depths;
  Panels b;
  float* c;
  const Index* c_rows;
  bool accumulate = false;   ///< add to c(i, j)
  Index c_panel_stride = 0;  ///< if not 0, c is cut into panels too

  /// The same product again for each group, with these strides between the groups' matrices.
  struct Groups {
    Index count = 1, a = 0, b = 0, c = 0;
  } groups;
  Prefetcher* prefetcher = nullptr;  ///< advanced once for each tile
  const float* next_b = nullptr;     ///< the first panel of the next product, to be prefetched

  const Stages* stages = nullptr;  ///< if set, c is part of their target
  Index first_channel = 0;         ///< of column 0, for the stages
};

struct GemmMicrokernel {
  const char* instruction_set;
  Index lanes;
  Index panel_width;
  void (*multiply)(const GemmArgs&);
  /// Copies a row-major matrix into `buffer`, as panels of this width.
  void (*pack)(const float* matrix, Index row_stride, Index rows, Index columns, float* buffer,
               Index width, Index panel_stride);

  /// About how many tiles of registers a product has.
  Index tiles(Index rows, Index columns, Index groups) const {
    return groups * divide_up(columns, panel_width) * divide_up(rows, 8);
  }
  Index width_for(Index columns) const { return min(panel_width, round_up(columns, lanes)); }

  /// An ordinary row-major matrix, read in place.
  Panels in_place(const float* matrix, Index row_stride) const {
    return {matrix, row_stride, panel_width};
  }
};

/// The kernel for the best instruction set of this processor.
GemmMicrokernel gemm_microkernel();

/// Storage for several right-hand matrices, with each panel contiguous so that it streams into
/// cache.
class PackedMatrices {
 public:
  /// The layout alone, until `place`.
  PackedMatrices(const GemmMicrokernel& kernel, Index count, Index depth, Index columns)
      : width_(kernel.width_for(columns)),
        panel_size_(conflict_free_stride(depth * width_)),
        stride_(conflict_free_stride(divide_up(columns, width_) * panel_size_)),
        floats_(count * stride_) {}
  PackedMatrices(Scratch& scratch, const GemmMicrokernel& kernel, Index count, Index depth,
                 Index columns)
      : PackedMatrices(kernel, count, depth, columns) {
    place(scratch.take(floats_));
  }

  Index floats() const { return floats_; }
  void place(float* memory) { first_ = memory; }

  float* at(Index matrix, Index k, Index column) const {
    return first_ + matrix * stride_ + column / width_ * panel_size_ + k * width_ + column % width_;
  }
  Panels operator[](Index matrix) const { return {first_ + matrix * stride_, width_, panel_size_}; }
  /// The part of a matrix from row k and the panel at `column` on.
  Panels from(Index matrix, Index k, Index column) const {
    return {at(matrix, k, column), width_, panel_size_};
  }
  Index width() const { return width_; }
  Index panel_stride() const { return panel_size_; }
  Index stride() const { return stride_; }

 private:
  Index width_, panel_size_, stride_, floats_;
  float* first_ = nullptr;
};

/// The table 0, step, 2 step, ...
inline const Index* multiples(Scratch& scratch, Index count, Index step) {
  return scratch.offsets({1, 1, count}, {0, 0, step});
}

}  // namespace caffe::cpu
