// A tile of c lives in registers. Each step of the depth loads one row of the panel, broadcasts
// one element of a for each row of the tile, and multiplies every pair.
#include "backend/cpu/gemm_microkernel.hpp"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gemm_microkernel.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// Six rows of sums, a row of the panel and a broadcast must fit in the 32 or 16 registers.
constexpr int kPanelVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr Index kPanelWidth = kPanelVectors * kLanes;
// A tile of one vector waits for its loads. So a lone last vector joins a panel of two before it.
constexpr int kMaxTileVectors = kPanelVectors == 2 ? 3 : kPanelVectors;
// The depth is cut into blocks, so that a panel's block stays in the L1 cache for all rows. The
// rows are cut into blocks too, so that their part of `a` stays in the L2 cache for all panels.
constexpr Index kDepthBlockFloats = kLanes == 16 ? 8192 : 6144;
constexpr Index kCachedFloats = 49152;
constexpr Index kRowBlockFloats = 36864;

// The product with one block of one panel. Each step of its depth prefetches one address: in the
// next such block, or else in the prefetcher's streams.
struct PanelProduct : GemmArgs {
  float inverse_depth = 0;
  std::uintptr_t ahead = 0;
  Index ahead_step = 0;  // in bytes, for each step of the depth
};

template <int kRows, int kVectors, class Tag>
struct Tile {
  static constexpr Index kStep = hn::MaxLanes(Tag{});

  /// A vector that has joined this panel is the first of the next.
  static Index offset_of(int vector, Index panel_stride) {
    return vector < kPanelVectors ? vector * kStep : panel_stride;
  }

  /// Rows from `count` on are duplicates of the last row.
  HWY_INLINE Tile(const PanelProduct& p, const Index* a_rows, Index count, std::uintptr_t& ahead,
                  Index ahead_step) {
    const float* a[kRows];
    unrolled<kRows>([&](int r) CAFFE_INLINE {
      a[r] = hide_from_optimizer(p.a + a_rows[min<Index>(r, count - 1)]);
    });
    unrolled<kRows * kVectors>([&](int i) CAFFE_INLINE { sums[i] = hn::Zero(Tag{}); });
    const float* b = p.b.first;
    const Index b_stride = p.b.row_stride;
    const Index panel_stride = p.b.panel_stride;
#pragma GCC unroll 2
    for (const Index *k = p.a_depths, *end = k + p.depth; k != end;
         ++k, b += b_stride, ahead += ahead_step) {
      __builtin_prefetch(std::bit_cast<const void*>(ahead), 0, 2);
      const Index offset = *k;
      hn::Vec<Tag> panel[kVectors];
      unrolled<kVectors>(
          [&](int v) CAFFE_INLINE { panel[v] = load(Tag{}, b + offset_of(v, panel_stride)); });
      unrolled<kRows>([&](int r) CAFFE_INLINE {
        const auto element = hn::Set(Tag{}, a[r][offset]);
        unrolled<kVectors>(
            [&](int v) CAFFE_INLINE { accumulate(sums[r * kVectors + v], element, panel[v]); });
      });
    }
  }

  HWY_INLINE void write(const PanelProduct& p, const Index* c_rows, Index count, Index columns) {
    const auto place = [&, c = p.c, stride = p.c_panel_stride](int i) CAFFE_INLINE {
      return c + c_rows[min<Index>(i / kVectors, count - 1)] + offset_of(i % kVectors, stride);
    };
    if (p.accumulate)
      unrolled<kRows * kVectors>(
          [&](int i) CAFFE_INLINE { sums[i] = hn::Add(sums[i], load(Tag{}, place(i))); });
    if (p.stages != nullptr) apply_stages<kVectors>(*p.stages, sums, p.first_channel, place);
    unrolled<kRows * kVectors>([&](int i) CAFFE_INLINE {
      const int v = i % kVectors;
      if (i / kVectors < count)
        store(Tag{}, sums[i], place(i), v + 1 < kVectors ? kStep : columns - v * kStep);
    });
  }

  hn::Vec<Tag> sums[kRows * kVectors];
};

// Out of line, so that its loop has the registers to itself. Whole tiles have no checks to make.
template <int kRows, int kVectors, class Tag, bool kWhole>
HWY_NOINLINE void multiply_tiles(PanelProduct& p, Index begin, Index end) {
  const Index columns = kWhole ? kVectors * hn::MaxLanes(Tag{}) : p.columns;
  std::uintptr_t ahead = p.ahead;
  for (Index row = begin; row < end; row += kRows) {
    const Index count = kWhole ? kRows : end - row;
    Index ahead_step = p.ahead_step;
    if (p.prefetcher != nullptr && ahead_step == 0) {
      const std::span<const float> due = p.prefetcher->take(p.depth);
      if (!due.empty()) ahead = std::bit_cast<std::uintptr_t>(due.data());
      ahead_step = static_cast<Index>(static_cast<float>(due.size_bytes()) * p.inverse_depth) + 1;
    } else if (p.prefetcher != nullptr) {
      p.prefetcher->step();
    }
    Tile<kRows, kVectors, Tag>(p, p.a_rows + row, count, ahead, ahead_step)
        .write(p, p.c_rows + row, count, columns);
  }
  p.ahead = ahead;
}

template <int kVectors, class Tag>
void multiply_rows(PanelProduct& p) {
  constexpr int kRows = kVectors < kPanelVectors ? 8 : kVectors == kPanelVectors ? 6 : 4;
  // Leftover rows go in tiles of four, and two of those are faster than tiles of six and two. With
  // only two vectors, four rows cannot hide the latency, so tiles of five come first.
  Index rest = p.rows % kRows;
  const bool in_fives = kRows == 6 && kVectors == 2 && rest > 0 && p.rows >= 5 * (6 - rest);
  if (in_fives) {
    rest = 5 * (6 - rest);
  } else if (kRows == 6 && (rest == 1 || rest == 2) && p.rows > kRows) {
    rest += kRows;
  }
  if (p.columns == kVectors * hn::MaxLanes(Tag{})) {
    multiply_tiles<kRows, kVectors, Tag, true>(p, 0, p.rows - rest);
  } else {
    multiply_tiles<kRows, kVectors, Tag, false>(p, 0, p.rows - rest);
  }
  if constexpr (kRows == 6 && kVectors == 2) {
    if (in_fives) return multiply_tiles<5, kVectors, Tag, false>(p, p.rows - rest, p.rows);
  }
  if (rest > 0) multiply_tiles<4, kVectors, Tag, false>(p, p.rows - rest, p.rows);
}

template <int kVectors = kMaxTileVectors>
void multiply_panel(PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiply_panel<kVectors - 1>(p);
  } else if constexpr (kLanes == 16) {
    if (p.columns <= kLanes / 2) return multiply_rows<1, hn::Half<Floats>>(p);
  }
  multiply_rows<kVectors, Floats>(p);
}

// The size of equal blocks that cover `count`, as a multiple of `unit` near `limit`.
Index block_size(Index count, Index limit, Index unit) {
  return count <= limit ? count : round_up(divide_up(count, divide_up(count, limit)), unit);
}

// Multiplies `p.rows` rows of one group, for depths from k on. `next` is the block of b after them.
void multiply_panels(const GemmArgs& whole, PanelProduct& p, const float* next) {
  constexpr Index kRowBytes = kPanelWidth * sizeof(float);
  // With a small b, the prefetches are better spent on the caller's streams.
  const bool is_small = whole.depth * whole.columns * whole.groups.count <= kCachedFloats;
  const bool is_packed =
      whole.b.row_stride <= kPanelWidth && !(is_small && whole.prefetcher != nullptr);
  p.inverse_depth = 1 / static_cast<float>(max<Index>(p.depth, 1));
  const auto pace = min<Index>(kCacheLine, divide_up(kRowBytes, max<Index>(p.rows / 6, 1)));
  for (Index left = whole.columns; left > 0; left -= p.columns) {
    p.columns = left <= kMaxTileVectors * kLanes ? left : kPanelWidth;
    const float* ahead = left > p.columns ? p.b.first + p.b.panel_stride : next;
    const bool fetches = is_packed && ahead != nullptr;
    p.ahead = reinterpret_cast<std::uintptr_t>(fetches ? ahead : p.b.first);
    p.ahead_step = fetches ? pace : 0;
    multiply_panel(p);
    p.b.first += p.b.panel_stride;
    p.c += p.c_panel_stride;
    p.first_channel += kPanelWidth;
  }
}

void multiply(const GemmArgs& whole) {
  const Index depth_block =
      block_size(whole.depth,
                 whole.columns > kPanelWidth / 2 ? kDepthBlockFloats / kPanelWidth
                                                 : 2 * kDepthBlockFloats / kPanelWidth,
                 2);
  const Index row_block = whole.rows * depth_block <= kRowBlockFloats
                              ? whole.rows
                              : block_size(whole.rows, kRowBlockFloats / depth_block, 24);
  PanelProduct p{whole};
  if (p.c_panel_stride == 0) p.c_panel_stride = kPanelWidth;
  for (Index group = 0; group < whole.groups.count; ++group) {
    const float* b = whole.b.first + group * whole.groups.b;
    const float* next_group = group + 1 < whole.groups.count ? b + whole.groups.b : whole.next_b;
    p.a = whole.a + group * whole.groups.a;
    for (Index row = 0; row < whole.rows; row += row_block) {
      p.rows = min(row_block, whole.rows - row);
      p.a_rows = whole.a_rows + row;
      p.c_rows = whole.c_rows + row;
      const float* next_rows = row + row_block < whole.rows ? b : next_group;
      Index k = 0;
      do {  // even with no depth, c is written
        p.depth = min(depth_block, whole.depth - k);
        p.a_depths = whole.a_depths + k;
        p.b.first = b + k * whole.b.row_stride;
        p.c = whole.c + group * whole.groups.c;
        p.first_channel = whole.first_channel + group * whole.groups.c;
        p.accumulate = whole.accumulate || k > 0;
        k += depth_block;
        p.stages = k >= whole.depth ? whole.stages : nullptr;
        multiply_panels(whole, p, k < whole.depth ? b + k * whole.b.row_stride : next_rows);
      } while (k < whole.depth);
    }
  }
}

void pack(const float* matrix, Index row_stride, Index rows, Index columns, float* buffer,
          Index width, Index panel_stride) {
  for (Index k = 0; k < rows; ++k, matrix += row_stride, buffer += width) {
    float* to = buffer;
    Index j = 0;
    for (; j + kPanelWidth <= columns; j += kPanelWidth, to += panel_stride)
      unrolled<kPanelVectors>(
          [&](int v) CAFFE_INLINE { store(load(matrix + j + v * kLanes), to + v * kLanes); });
    for (; j < columns; j += kLanes, to += kLanes) store(load(matrix + j), to);
  }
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
