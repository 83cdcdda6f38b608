// What our kernels have in common: how they are queued, and how they index and access tensors.
#pragma once

#include "backend/cuda/launch.cuh"
#include "backend/cuda/queue.hpp"
#include "ops/elementwise.hpp"

namespace caffe::cuda {

constexpr int kWarp = 32;

/// Tuned kernels index in 32 bits, and may step some way past the end.
inline bool fits_32_bits(Index count) { return count > 0 && count < INT32_MAX - (1 << 26); }
inline int to_int(Index value) { return static_cast<int>(value); }

/// The base of a kernel. `Grid` is what the host has derived from the sizes; a graph freezes it.
template <class OpType, class GridType>
struct Kernel {
  using Op = OpType;
  using Grid = GridType;
  static constexpr int kThreads = 256;
  static constexpr int kBlocksToFit = 4;  ///< on a multiprocessor, which allows 64 registers

  const Op* op;
  void* scratch;
  Grid grid;
};

/// The part of the context's scratch memory that a kernel gets.
struct ScratchUse {
  Index kind = Context::kPartialSums, offset = 0, bytes = 0;

  void* in(Context& context) const {
    if (bytes == 0) return nullptr;
    return static_cast<char*>(
               context.scratch(static_cast<Context::Scratch>(kind), offset + bytes)) +
           offset;
  }
};

/// Fills a queue's entry with a launch of K.
template <class K>
void fill_launch(Queue& queue, std::size_t entry, const typename K::Op& op,
                 const typename K::Grid& grid, Index blocks, const ScratchUse& scratch) {
  struct Launch {
    typename K::Op op;  // first, so that its address is that of the whole
    typename K::Grid grid;
    ScratchUse scratch;
    Index blocks;
  };
  static_assert(std::is_trivially_copyable_v<Launch>);
  static_assert(std::has_unique_object_representations_v<typename K::Grid>,
                "it is frozen as bytes");
  const Queue::Issue issue = [](void* owner, const void* on_host, const void* on_device) {
    Context& context = *static_cast<Context*>(owner);
    const Launch& l = *static_cast<const Launch*>(on_host);
    launch(context.stream(), to_int(l.blocks),
           K{{static_cast<const typename K::Op*>(on_device), l.scratch.in(context), l.grid}},
           context.overlaps());
  };
  const Launch all{op, grid, scratch, blocks};
  queue.fill(entry, issue, &queue.context(), &all, sizeof all);
  queue.freeze(&grid, sizeof grid);
  queue.freeze(&scratch, sizeof scratch);
  queue.freeze(&blocks, sizeof blocks);
}

template <class K>
void enqueue(Queue& queue, const typename K::Op& op, const typename K::Grid& grid, Index blocks,
             const Effects& effects, const ScratchUse& scratch = {}) {
  if (blocks > 0) fill_launch<K>(queue, queue.push_empty(effects), op, grid, blocks, scratch);
}

/// Divides numbers from 0 to 2^31 by multiplying. A GPU has no instruction for division.
class Divisor {
 public:
  Divisor(Index value = 1) : value_(to_int(value)) {
    while (Index{1} << shift_ < value) ++shift_;
    factor_ = static_cast<std::uint32_t>((((Index{1} << shift_) - value) << 32) / value + 1);
  }

  CAFFE_HOST_DEVICE operator int() const { return value_; }
  CAFFE_HOST_DEVICE int divide(int n) const {
    const auto u = static_cast<std::uint32_t>(n);
    return static_cast<int>((static_cast<std::uint32_t>(std::uint64_t{u} * factor_ >> 32) + u) >>
                            shift_);
  }
  /// Divides n, and returns the remainder.
  CAFFE_HOST_DEVICE int split(int& n) const {
    const int whole = n;
    n = divide(n);
    return whole - n * value_;
  }

 private:
  int value_;
  std::uint32_t factor_, shift_ = 0;
};

/// N values in one access.
template <class T, int N>
struct alignas(sizeof(T) * N) Packed {
  T values[N];
};

// A form says how a thread accesses `kWidth` neighbouring values of a tensor. A packet is those as
// they were loaded: converting them later lets several loads be in flight.

struct FourFloats {
  static constexpr int kWidth = 4;
  using Packet = Packed<float, 4>;

  static CAFFE_DEVICE Packet read(const float* array, int i) {
    return load(reinterpret_cast<const Packet*>(array + i));
  }
  static CAFFE_DEVICE float at(const Packet& packet, int lane) { return packet.values[lane]; }
  static CAFFE_DEVICE void write(float* array, int i, const float* v) {
    store(reinterpret_cast<Packet*>(array + i), Packet{{v[0], v[1], v[2], v[3]}});
  }
};

template <int N>
struct Bfloat16s {
  static constexpr int kWidth = N;
  using Packet = Packed<std::uint32_t, N / 2>;

  static CAFFE_DEVICE Packet read(ConstFloats array, int i) {
    return load(reinterpret_cast<const Packet*>(array.halves() + i));
  }
  static CAFFE_DEVICE float at(const Packet& packet, int lane) {
    const std::uint32_t pair = packet.values[lane / 2];
    return from_bits(lane % 2 == 0 ? pair << 16 : pair & 0xffff0000);
  }
  static CAFFE_DEVICE void write(Floats array, int i, const float* v) {
    Packet packet;
    CAFFE_UNROLL
    for (int pair = 0; pair < N / 2; ++pair, v += 2)
      packet.values[pair] = to_bfloat16_pair(v[0], v[1]);
    store(reinterpret_cast<Packet*>(array.halves() + i), packet);
  }
};

/// For any number of channels, any alignment, and tensors of either type.
struct OneValue {
  static constexpr int kWidth = 1;
  struct Packet {
    float whole;
    Bfloat16 half;
  };

  static CAFFE_DEVICE Packet read(ConstFloats array, int i) {
    Packet packet{};
    if (array.is_bfloat16()) packet.half = load(array.halves() + i);
    if (!array.is_bfloat16()) packet.whole = load(static_cast<const float*>(array) + i);
    return packet;
  }
  static CAFFE_DEVICE float at(const Packet& packet, int /*only*/) {
    return packet.whole + to_float(packet.half);  // one of them is 0
  }
  static CAFFE_DEVICE void write(Floats array, int i, const float* v) {
    if (array.is_bfloat16()) return store(array.halves() + i, to_bfloat16(*v));
    store(static_cast<float*>(array) + i, *v);
  }
};

/// Whether the tensors that are there have this type, and are aligned for `width` values.
inline bool all_are(bool bfloat16, int width, std::initializer_list<ConstFloats> tensors) {
  return std::all_of(tensors.begin(), tensors.end(), [&](ConstFloats tensor) {
    return tensor == nullptr || (tensor.is_bfloat16() == bfloat16 &&
                                 frozen_address(tensor) % (width * tensor.element_bytes()) == 0);
  });
}

/// Returns `use(form)` for the widest form that suits the tensors, which are accessed at multiples
/// of `run`. Kernels that are short of registers take 4 bfloat16 at a time.
template <int kBfloat16s = 8, class Use>
bool with_form(Index run, std::initializer_list<ConstFloats> tensors, const Use& use) {
  if (run % 4 == 0 && all_are(false, 4, tensors)) return use(FourFloats());
  if (run % kBfloat16s == 0 && all_are(true, kBfloat16s, tensors))
    return use(Bfloat16s<kBfloat16s>());
  return use(OneValue());
}

/// Combines the values of a warp, and gives each lane the result.
template <class T, class Combine>
CAFFE_DEVICE T across_warp(T value, const Combine& combine) {
  CAFFE_UNROLL
  for (int mask = kWarp / 2; mask > 0; mask /= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}
template <class T>
CAFFE_DEVICE T warp_sum(T value) {
  return across_warp(value, [](T a, T b) { return a + b; });
}
CAFFE_DEVICE float warp_max(float value) {
  return across_warp(value, [](float a, float b) { return max(a, b); });
}

/// The base of kernels with a warp for each row.
template <class Op>
struct RowWarps : Kernel<Op, int> {
  static constexpr int kRows = RowWarps::kThreads / kWarp;
  struct Shared {};

  static CAFFE_DEVICE int own_row() { return block_index() * kRows + thread_index() / kWarp; }
  static CAFFE_DEVICE int lane() { return thread_index() % kWarp; }
};

template <class K>
bool enqueue_row_warps(Queue& queue, const typename K::Op& op, Index rows) {
  if (!fits_32_bits(rows)) return false;
  enqueue<K>(queue, op, 0, divide_up(rows, K::kRows), Effects::unknown());
  return true;
}

/// The activation, with a curve that the compiler knows. A choice among curves at run time would
/// take too many registers.
template <ops::Curve kCurve>
CAFFE_DEVICE ops::Activation known(ops::Activation activation) {
  activation.curve = kCurve;
  return activation;
}

/// Returns `use(the activation's curve, as a constant)`.
template <ops::Curve kLast = ops::Curve::kMish, class Use>
bool with_curve(const ops::Activation& activation, const Use& use) {
  if constexpr (kLast != ops::Curve::kNone) {
    constexpr auto kEarlier = static_cast<ops::Curve>(static_cast<int>(kLast) - 1);
    if (activation.curve != kLast) return with_curve<kEarlier>(activation, use);
  }
  return use(std::integral_constant<ops::Curve, kLast>());
}

/// `values[i]`, or `otherwise` if there are no values.
CAFFE_DEVICE float optional(const float* values, int i, float otherwise) {
  return values != nullptr ? values[i] : otherwise;
}

}  // namespace caffe::cuda
