// Matrix products. One operand is usually a layer's weights, which are too large for any cache and
// are used once, so each form reads that one in its stored order.
#include <algorithm>

#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/transpose.hpp"
#include "ops/matrix.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/matrix_product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kFewRows = 4;
constexpr Index kBlockFloats = 65536;

void put(float value, float& cell, bool accumulate) { cell = accumulate ? cell + value : value; }

// For a few rows, each element is a dot product, and memory sets the pace.
template <int kColumns>
void dot_products(const ops::MatrixProduct& op, Index row, Index column) {
  const float* a = op.a.values + row * op.depth;
  const float* b = op.b.values + column * op.depth;
  const Index depth = op.depth;
  Vector sums[kColumns];
  unrolled<kColumns>([&](int j) CAFFE_INLINE { sums[j] = splat(0); });
  Index k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    const Vector x = load(a + k);
    unrolled<kColumns>([&](int j) CAFFE_INLINE {
      __builtin_prefetch(b + j * depth + k + 256);
      sums[j] = hn::MulAdd(x, load(b + j * depth + k), sums[j]);
    });
  }
  unrolled<kColumns>([&](int j) CAFFE_INLINE {
    float sum = hn::GetLane(hn::SumOfLanes(kFloats, sums[j]));
    for (Index rest = k; rest < depth; ++rest) sum += a[rest] * b[j * depth + rest];
    put(sum, op.c[row * op.columns + column + j], op.accumulate);
  });
}

void by_dot_products(const ops::MatrixProduct& op, Workers& workers) {
  workers.for_ranges(op.columns, round_up(divide_up(kBlockFloats / 4, op.depth), 4),
                     [&](Index begin, Index end) {
                       for_blocks<4>(begin, end, [&](auto size, Index column) {
                         for (Index row = 0; row < op.rows; ++row)
                           dot_products<size>(op, row, column);
                       });
                     });
}

// Packs rows [k, k + depth) and columns [column, column + columns) of a matrix with this stride.
void pack_block(const ops::Matrix& b, Index stride, Index k, Index depth, Index column,
                Index columns, const PackedMatrices& to, Index matrix) {
  if (!b.transposed) {
    return gemm_microkernel().pack(b.values + k * stride + column, stride, depth, columns,
                                   to.at(matrix, 0, 0), to.width(), to.panel_stride());
  }
  for (Index first = 0; first < columns; first += to.width()) {
    transpose(min(to.width(), columns - first), depth,
              rows_of(b.values + (column + first) * stride + k, stride),
              rows_of(to.at(matrix, 0, first), to.width()));
  }
}

// Computes the transpose of c, in which a transposed b is the left operand and needs no packing.
void by_transpose(const ops::MatrixProduct& op, Workers& workers) {
  constexpr Index kHeight = 24;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  const PackedMatrices a(scratch, kernel, 1, op.depth, op.rows);
  workers.for_each(divide_up(op.rows, a.width()), [&](Index panel, int /*thread*/) {
    const Index first = panel * a.width();
    transpose(min(a.width(), op.rows - first), op.depth,
              rows_of(op.a.values + first * op.depth, op.depth),
              rows_of(a.at(0, 0, first), a.width()));
  });
  const Index pitch = round_up(op.rows, kLanes);
  const Slabs results(scratch, workers.threads(), kHeight * pitch);
  const Index* b_rows = multiples(scratch, kHeight, op.depth);
  const Index* depths = multiples(scratch, op.depth, 1);
  const Index* result_rows = multiples(scratch, kHeight, pitch);
  workers.for_each(divide_up(op.columns, kHeight), [&](Index task, int thread) {
    const Index first = task * kHeight;
    const Index height = min(kHeight, op.columns - first);
    Prefetcher prefetcher(kernel.tiles(height, op.rows, 1) * divide_up(op.depth, 256));
    prefetcher.add(op.b.values, (first + kHeight) * op.depth,
                   min(first + 2 * kHeight, op.columns) * op.depth);
    kernel.multiply({.rows = height,
                     .columns = op.rows,
                     .depth = op.depth,
                     .a = op.b.values + first * op.depth,
                     .a_rows = b_rows,
                     .a_depths = depths,
                     .b = a[0],
                     .c = results[thread],
                     .c_rows = result_rows,
                     .prefetcher = &prefetcher});
    const auto from = rows_of<const float>(results[thread], pitch);
    const auto to = rows_of(op.c + first, op.columns);
    op.accumulate ? transpose<true>(height, op.rows, from, to)
                  : transpose(height, op.rows, from, to);
  });
}

// A task takes a block of c through the whole depth, and packs each block of b that it needs.
void by_blocks(const ops::BatchedProduct& batch, Workers& workers) {
  const ops::MatrixProduct& op = batch.first;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  // With few rows, long stretches of each row of b matter more than a long depth.
  const Index depth =
      divide_up(op.depth, divide_up(op.depth, op.rows <= 64 && !op.b.transposed ? 64 : 256));
  const Index panels = divide_up(op.columns, kernel.panel_width);
  const Index most_panels = kBlockFloats / depth / kernel.panel_width;
  const Index width =
      kernel.panel_width *
      (batch.count > 1 ? min(panels, most_panels) : workers.even_grain(panels, most_panels));
  const Index across = divide_up(op.columns, width);
  const Index for_threads = divide_up(workers.threads(), batch.count * across);
  const Index height =
      divide_up(op.rows, max(divide_up(op.rows, 384), min(op.rows / 24, for_threads)));
  const Index down = divide_up(op.rows, height);
  // With little depth, c sets the pace, and is gone through a few rows at a time.
  const Index stripe = op.depth <= 64 ? 12 : height;

  const PackedMatrices b(scratch, kernel, workers.threads(), depth, width);
  const Index pitch = conflict_free_stride(height);
  const Slabs copies(scratch, op.a.transposed ? workers.threads() : 0, depth * pitch);
  const Index* a_rows = multiples(scratch, height, op.a.transposed ? 1 : op.depth);
  const Index* a_depths = multiples(scratch, depth, op.a.transposed ? pitch : 1);
  const Index* c_rows = multiples(scratch, height, op.columns);
  workers.for_each(batch.count * across * down, [&](Index task, int thread) {
    const ops::MatrixProduct own = batch.product(task / (across * down));
    const Index row = task % down * height;
    const Index column = task / down % across * width;
    const Index rows = min(height, op.rows - row);
    const Index columns = min(width, op.columns - column);
    for (Index k = 0; k < op.depth; k += depth) {
      const Index length = min(depth, op.depth - k);
      pack_block(own.b, op.b.transposed ? op.depth : op.columns, k, length, column, columns, b,
                 thread);
      for (Index i = 0; op.a.transposed && i < length; ++i)
        std::copy_n(own.a.values + (k + i) * op.rows + row, rows, copies[thread] + i * pitch);
      for (Index first = 0; first < rows; first += stripe) {
        kernel.multiply({.rows = min(stripe, rows - first),
                         .columns = columns,
                         .depth = length,
                         .a = op.a.transposed ? copies[thread] : own.a.values + row * op.depth + k,
                         .a_rows = a_rows + first,
                         .a_depths = a_depths,
                         .b = b[thread],
                         .c = own.c + row * op.columns + column,
                         .c_rows = c_rows + first,
                         .accumulate = op.accumulate || k > 0});
      }
    }
  });
}

bool multiply_matrices(const ops::MatrixProduct& op, Workers& workers) {
  if (op.size() == 0 || op.depth == 0) return false;
  const bool both_along_depth = !op.a.transposed && op.b.transposed;
  if (both_along_depth && op.rows <= kFewRows) {
    by_dot_products(op, workers);
  } else if (both_along_depth && op.rows < op.columns) {
    by_transpose(op, workers);
  } else {
    by_blocks({1, op}, workers);
  }
  return true;
}

bool multiply_batch(const ops::BatchedProduct& op, Workers& workers) {
  if (op.size() == 0 || op.first.depth == 0) return false;
  by_blocks(op, workers);
  return true;
}

void offer_matrix_product(Device* device, Workers* workers) {
  offer(*device, *workers, multiply_matrices);
  offer(*device, *workers, multiply_batch);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_matrix_product);

void install_matrix_product(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_matrix_product)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
