// A tile of c lives in registers. Each step of the depth loads one row of the panel, broadcasts
// one element of a for each row of the tile, and multiplies every pair.
#include "backend/cpu/gemm_microkernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm_microkernel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// Six rows of sums, a row of the panel and a broadcast must fit in the 32 or 16 registers.
constexpr int kPanelVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr Index kPanelWidth = kPanelVectors * kLanes;
// The depth is cut into blocks, so that a panel's block stays in the L1 cache for all rows.
constexpr Index kDepthBlockFloats = 8192;

template <int kRows, int kVectors, class Tag>
struct Tile {
  static constexpr Index kStep = hn::MaxLanes(Tag{});

  /// Rows from `count` on are duplicates of the last row.
  HWY_INLINE Tile(const GemmArgs& p, const Index* a_rows, Index count) {
    const float* a[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      a[r] = hide_from_optimizer(p.a + a_rows[min<Index>(r, count - 1)]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(Tag{});
    }
    const float* b = p.b.first;
    const Index b_stride = p.b.row_stride;
#pragma GCC unroll 2
    for (const Index *k = p.a_depths, *end = k + p.depth; k != end; ++k, b += b_stride) {
      hn::Vec<Tag> panel[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) panel[v] = load(Tag{}, b + v * kStep);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const auto element = hn::Set(Tag{}, a[r][*k]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(element, panel[v], sums[r][v]);
      }
    }
  }

  template <bool kAccumulate>
  HWY_INLINE void write(float* c, const Index* c_rows, Index count, Index columns) const {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      if (r >= count) break;
      float* row = c + c_rows[r];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const auto sum =
            kAccumulate ? hn::Add(sums[r][v], load(Tag{}, row + v * kStep)) : sums[r][v];
        store(Tag{}, sum, row + v * kStep, v + 1 < kVectors ? kStep : columns - v * kStep);
      }
    }
  }

  hn::Vec<Tag> sums[kRows][kVectors];
};

// Out of line, so that its loop has the registers to itself. Whole tiles have no checks to make.
template <int kRows, int kVectors, class Tag, bool kWhole>
HWY_NOINLINE void multiply_tiles(const GemmArgs& p, Index begin, Index end) {
  const Index columns = kWhole ? kVectors * hn::MaxLanes(Tag{}) : p.columns;
  for (Index row = begin; row < end; row += kRows) {
    const Index count = kWhole ? kRows : end - row;
    if (p.prefetcher != nullptr) p.prefetcher->step();
    const Tile<kRows, kVectors, Tag> tile(p, p.a_rows + row, count);
    if (p.accumulate) {
      tile.template write<true>(p.c, p.c_rows + row, count, columns);
    } else {
      tile.template write<false>(p.c, p.c_rows + row, count, columns);
    }
  }
}

template <int kVectors, class Tag>
void multiply_rows(const GemmArgs& p) {
  constexpr int kRows = kVectors == kPanelVectors ? 6 : 8;
  // Leftover rows go in tiles of four. Two of those are faster than tiles of six and two.
  Index rest = p.rows % kRows;
  if (kRows == 6 && (rest == 1 || rest == 2) && p.rows > kRows) rest += kRows;
  if (p.columns == kVectors * hn::MaxLanes(Tag{})) {
    multiply_tiles<kRows, kVectors, Tag, true>(p, 0, p.rows - rest);
  } else {
    multiply_tiles<kRows, kVectors, Tag, false>(p, 0, p.rows - rest);
  }
  if (rest > 0) multiply_tiles<4, kVectors, Tag, false>(p, p.rows - rest, p.rows);
}

template <int kVectors = kPanelVectors>
void multiply_panel(const GemmArgs& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(p);
  } else if constexpr (kLanes == 16) {
    if (p.columns <= kLanes / 2) return multiply_rows<1, hn::Half<Floats>>(p);
  }
  multiply_rows<kVectors, Floats>(p);
}

void multiply(const GemmArgs& whole) {
  const Index width = min(kPanelWidth, round_up(whole.columns, kLanes));
  const auto depth_blocks = max<Index>(1, divide_up(whole.depth * width, kDepthBlockFloats));
  const Index depth_block = depth_blocks == 1 ? whole.depth : divide_up(whole.depth, depth_blocks);
  GemmArgs p = whole;
  for (Index group = 0; group < whole.groups.count; ++group) {
    const float* panel = whole.b.first + group * whole.groups.b;
    p.a = whole.a + group * whole.groups.a;
    for (Index column = 0; column < whole.columns;
         column += kPanelWidth, panel += whole.b.panel_stride) {
      p.columns = min(kPanelWidth, whole.columns - column);
      p.c = whole.c + group * whole.groups.c + column;
      Index k = 0;
      do {  // even with no depth, c is written
        p.depth = min(depth_block, whole.depth - k);
        p.a_depths = whole.a_depths + k;
        p.b.first = panel + k * whole.b.row_stride;
        p.accumulate = whole.accumulate || k > 0;
        multiply_panel(p);
        k += depth_block;
      } while (k < whole.depth);
    }
  }
}

Panels pack(const float* matrix, Index rows, Index columns, float* buffer) {
  const Panels panels{buffer, kPanelWidth, conflict_free_stride(rows * kPanelWidth)};
  for (Index k = 0; k < rows; ++k) {
    for (Index j = 0; j < columns; j += kLanes)
      store(load(matrix + k * columns + j),
            buffer + j / kPanelWidth * panels.panel_stride + k * kPanelWidth + j % kPanelWidth);
  }
  return panels;
}

void describe(GemmMicrokernel* kernel) {
  *kernel = {kLanes == 16 ? "AVX-512" : hwy::TargetName(HWY_TARGET), kLanes, kPanelWidth, multiply,
             pack};
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(describe);

GemmMicrokernel gemm_microkernel() {
  GemmMicrokernel kernel{};
  HWY_DYNAMIC_DISPATCH(describe)(&kernel);
  return kernel;
}

}  // namespace caffe::cpu
#endif
