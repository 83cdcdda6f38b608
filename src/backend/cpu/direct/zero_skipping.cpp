// For a block of the depth, each row's nonzero values are listed with the offsets of their weights.
// A row's sums then stay in registers while its list is gone through. Each multiplication loads its
// own weights, so it is slower than one of the dense kernel's.
#include "backend/cpu/direct/zero_skipping.hpp"

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/direct/zero_skipping.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 8;
constexpr int kPanels = kLanes == 16 ? 2 : 4;  // of the dense kernel, whose packing it shares
constexpr Index kWidth = kVectors * kLanes;
constexpr Index kBlockDepth = min<Index>(96, 6144 / kWidth);  // its weights fit in the L1 cache
constexpr Index kBlockRows = 128;
constexpr Index kListLength = kBlockRows * kBlockDepth + kLanes;

struct Lists {
  float* values;
  std::int32_t* offsets;
  Index ends[kBlockRows];
};

// Estimates the cost from a few rows, in multiplications of the dense kernel for each of those.
bool pays(const GemmArgs& p, Index run, Index columns) {
  constexpr Index kSamples = 4;
  constexpr double kMultiplication = 1.3;
  constexpr double kOverhead = 0.22;
  constexpr double kListing = 16;  // for each value, whatever the number of columns
  Index zeros = 0;
  for (Index sample = 0; sample < kSamples; ++sample) {
    const float* row = p.a + p.a_rows[(2 * sample + 1) * p.rows / (2 * kSamples)];
    for (Index k = 0; k < p.depth; k += run) {
      for (Index c = 0; c + kLanes <= run; c += kLanes)
        zeros += static_cast<Index>(
            hn::CountTrue(kFloats, hn::Eq(load(row + p.a_depths[k] + c), splat(0))));
    }
  }
  const double density = 1 - static_cast<double>(zeros) / static_cast<double>(kSamples * p.depth);
  // Nothing but zeros means a net without weights that is being timed, and should not seem fast.
  return density > 0.02 &&
         kMultiplication * density + kOverhead + kListing / static_cast<double>(columns) < 1;
}

#if HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
// Highway 1.0's Compress copies its table to the stack in each call.
alignas(kCacheLine) constexpr auto kChosenLanes = [] {
  std::array<std::array<std::int32_t, kLanes>, 1 << kLanes> table{};
  for (unsigned mask = 0; mask < table.size(); ++mask) {
    for (int lane = 0, count = 0; lane < kLanes; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

HWY_INLINE hn::Vec<Integers> chosen_lanes(hn::Mask<Floats> chosen) {
  std::uint8_t mask[8];
  hn::StoreMaskBits(kFloats, chosen, mask);
  return hn::LoadU(kIntegers, kChosenLanes[mask[0]].data());
}
#else
HWY_INLINE hn::Vec<Integers> chosen_lanes(hn::Mask<Floats> chosen) {
  return hn::Compress(hn::Iota(kIntegers, 0), hn::RebindMask(kIntegers, chosen));
}
#endif

void list_nonzeros(const float* a, const Index* a_rows, Index rows, Index depth, Lists& lists) {
  constexpr int kPanelBits = std::countr_zero<std::uint64_t>(kWidth / kPanels);
  float* const values = lists.values;
  std::int32_t* const offsets = lists.offsets;
  Index count = 0;
  for (Index row = 0; row < rows; ++row) {
    const float* from = a + a_rows[row];
    const float* next = a + a_rows[min(row + 8, rows - 1)];
    auto first = hn::Zero(kIntegers);
    for (Index k = 0; k < depth; k += kLanes, first = hn::Add(first, hn::Set(kIntegers, kLanes))) {
      __builtin_prefetch(next + k);
      const Vector own = load(from + k);
      auto counts = hn::Not(hn::Eq(own, splat(0)));  // NaNs too
      if (HWY_UNLIKELY(k + kLanes > depth))
        counts = hn::And(counts, hn::FirstN(kFloats, depth - k));
      const auto lanes = chosen_lanes(counts);
      store(hn::TableLookupLanes(own, hn::IndicesFromVec(kFloats, lanes)), values + count);
      hn::StoreU(hn::ShiftLeft<kPanelBits>(hn::Add(first, lanes)), kIntegers, offsets + count);
      count += static_cast<Index>(hn::CountTrue(kFloats, counts));
    }
    lists.ends[row] = count;
  }
}

// Multiplies the listed rows with kWidth columns. `next` is the block of b to prefetch meanwhile.
HWY_NOINLINE void multiply_lists(const GemmArgs& given, const Lists& lists, const float* next) {
  constexpr int kPanelVectors = kVectors / kPanels;
  const GemmArgs p = given;  // vector stores may alias anything but a local
  const Index block_floats = p.depth * p.b.row_stride;
  const Index pace = round_up(divide_up(block_floats, p.rows), kCacheLineFloats);
  const float* panels[kPanels];
  unrolled<kPanels>([&](int i) CAFFE_INLINE {
    panels[i] = hide_from_optimizer(p.b.first + i * p.b.panel_stride);
  });
  const float* const values = lists.values;
  const std::int32_t* const offsets = lists.offsets;
  for (Index row = 0, i = 0; row < p.rows; ++row) {
    for (Index at = row * pace; at < min(block_floats, (row + 1) * pace); at += kCacheLineFloats)
      unrolled<kPanels>(
          [&](int j) CAFFE_INLINE { __builtin_prefetch(next + j * p.b.panel_stride + at, 0, 2); });
    Vector sums[kVectors];
    unrolled<kVectors>([&](int v) CAFFE_INLINE { sums[v] = splat(0); });
    for (const Index end = lists.ends[row]; i < end; ++i) {
      const Vector value = splat(values[i]);
      const Index offset = offsets[i];
      unrolled<kVectors>([&](int v) CAFFE_INLINE {
        accumulate(sums[v], value, panels[v / kPanelVectors] + offset + v % kPanelVectors * kLanes);
      });
    }
    const auto place = [c = p.c + p.c_rows[row]](int v) CAFFE_INLINE { return c + v * kLanes; };
    if (p.accumulate)
      unrolled<kVectors>([&](int v) CAFFE_INLINE { sums[v] = hn::Add(sums[v], load(place(v))); });
    if (p.stages != nullptr) apply_stages<kVectors>(*p.stages, sums, p.first_channel, place);
    store_each(sums, place, kLanes);
    if (p.prefetcher != nullptr && row % 4 == 0) p.prefetcher->step();
  }
}

Index skip_zeros(const GemmArgs& whole, Index run, void* memory) {
  const Index columns = whole.columns / kWidth * kWidth;
  if (columns == 0 || whole.rows == 0 || whole.depth == 0 || !pays(whole, run, columns)) return 0;
  Lists lists{static_cast<float*>(memory), static_cast<std::int32_t*>(memory) + kListLength};
  const Index block_rows = divide_up(whole.rows, divide_up(whole.rows, kBlockRows));
  const Index block_depth = round_up(divide_up(run, divide_up(run, kBlockDepth)), kLanes);
  GemmArgs p = whole;
  for (Index row = 0; row < whole.rows; row += block_rows) {
    p.rows = min(block_rows, whole.rows - row);
    p.c_rows = whole.c_rows + row;
    for (Index k = 0; k < whole.depth; k += p.depth) {
      p.depth = min(block_depth, run - k % run);
      const bool is_last = k + p.depth == whole.depth;
      list_nonzeros(whole.a + whole.a_depths[k], whole.a_rows + row, p.rows, p.depth, lists);
      p.accumulate = whole.accumulate || k > 0;
      p.stages = is_last ? whole.stages : nullptr;
      p.b.first = whole.b.first + k * p.b.row_stride;
      const float* next_block = is_last ? whole.b.first : p.b.first + p.depth * p.b.row_stride;
      for (Index column = 0; column < columns; column += kWidth) {
        p.c = whole.c + column;
        p.first_channel = whole.first_channel + column;
        const float* next_panels = p.b.first + kPanels * p.b.panel_stride;
        multiply_lists(p, lists, column + kWidth < columns ? next_panels : next_block);
        p.b.first = next_panels;
      }
    }
  }
  return columns;
}

void describe_skipping(Index* width, Index* list_floats) {
  *width = HWY_ARCH_X86 && kLanes >= 8 ? kWidth : 0;
  *list_floats = 2 * kListLength;
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(skip_zeros);
HWY_EXPORT(describe_skipping);

namespace {

std::pair<Index, Index> width_and_list_floats() {
  std::pair<Index, Index> sizes;
  HWY_DYNAMIC_DISPATCH(describe_skipping)(&sizes.first, &sizes.second);
  return sizes;
}

}  // namespace

Index ZeroSkipping::width() { return width_and_list_floats().first; }

bool ZeroSkipping::suits(const ConvArgs& args, const Device& device) {
  constexpr Index kFewestSources = 48;
  return width() > 0 && args.geometry.groups == 1 && args.group_targets() >= width() &&
         args.group_sources() >= kFewestSources && !device.avoids_kernels(kFamily);
}

ZeroSkipping::ZeroSkipping(Scratch& scratch, int threads)
    : lists_(scratch, threads, width_and_list_floats().second) {}

void ZeroSkipping::multiply(GemmArgs p, Index run, int thread) const {
  const Index done = HWY_DYNAMIC_DISPATCH(skip_zeros)(p, run, lists_[thread]);
  if (done == p.columns) return;
  p.columns -= done;
  p.b.first += done / dense_.panel_width * p.b.panel_stride;
  p.c += done;
  p.first_channel += done;
  dense_.multiply(p);
}

}  // namespace caffe::cpu
#endif
