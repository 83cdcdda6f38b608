// The GEMM microkernel behind direct and Winograd convolution and the LSTM, forward and backward.
#pragma once

#include "backend/cpu/prefetcher.hpp"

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
  bool accumulate = false;  ///< add to c(i, j)

  /// The same product again for each group, with these strides between the groups' matrices.
  struct Groups {
    Index count = 1, a = 0, b = 0, c = 0;
  } groups;
  Prefetcher* prefetcher = nullptr;  ///< advanced once for each tile
};

struct GemmMicrokernel {
  const char* instruction_set;
  Index lanes;
  Index panel_width;
  void (*multiply)(const GemmArgs&);
  /// Copies a row-major matrix into `buffer`, as whole panels.
  Panels (*pack)(const float* matrix, Index rows, Index columns, float* buffer);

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
  PackedMatrices(Scratch& scratch, const GemmMicrokernel& kernel, Index count, Index depth,
                 Index columns)
      : width_(kernel.width_for(columns)),
        panel_size_(depth * width_),
        stride_(conflict_free_stride(divide_up(columns, width_) * panel_size_)),
        first_(scratch.take(count * stride_)) {}

  float* at(Index matrix, Index k, Index column) const {
    return first_ + matrix * stride_ + column / width_ * panel_size_ + k * width_ + column % width_;
  }
  Panels operator[](Index matrix) const { return {first_ + matrix * stride_, width_, panel_size_}; }
  Index stride() const { return stride_; }

 private:
  Index width_, panel_size_, stride_;
  float* first_;
};

/// The table 0, step, 2 step, ...
inline const Index* multiples(Scratch& scratch, Index count, Index step) {
  return scratch.tabulate(count, [step](Index i) { return i * step; });
}

}  // namespace caffe::cpu
