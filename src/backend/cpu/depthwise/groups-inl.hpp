// Groups that are narrower than a vector. It is guarded like vector-inl.hpp.
//
// Each lane is one channel, so a vector holds several whole groups. Lane l is connected to the
// lanes l ^ r for each r below the group's width. A group is thus that many depthwise filters, each
// followed by a shuffle, and every multiplication fills the vector.
#if defined(CAFFE_BACKEND_CPU_DEPTHWISE_GROUPS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_DEPTHWISE_GROUPS_INL_HPP
#undef CAFFE_BACKEND_CPU_DEPTHWISE_GROUPS_INL_HPP
#else
#define CAFFE_BACKEND_CPU_DEPTHWISE_GROUPS_INL_HPP
#endif

#include <bit>

#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/stages-inl.hpp"
#include "ops/convolution.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

constexpr Index kWidestGroup = max<Index>(1, kLanes / 2);

inline bool has_narrow_groups(const ops::ConvolutionGeometry& g) {
  const Index width = g.group_inputs();
  // A single group would leave the vector half empty.
  return g.inputs == g.outputs && std::has_single_bit(static_cast<std::uint64_t>(width)) &&
         width <= kWidestGroup && (width == 1 || g.groups > 1);
}

/// Moves each lane l to lane l ^ r.
class LaneSwap {
 public:
  HWY_INLINE explicit LaneSwap(int r)
      : indices_(
            hn::IndicesFromVec(kFloats, hn::Xor(hn::Iota(kIntegers, 0), hn::Set(kIntegers, r)))) {}
  HWY_INLINE Vector operator()(Vector values) const {
    return hn::TableLookupLanes(values, indices_);
  }

 private:
  decltype(hn::IndicesFromVec(kFloats, hn::Zero(kIntegers))) indices_;
};

/// Weights are packed as [vector of channels][tap][r][lane].
struct LaneOrder {
  explicit LaneOrder(const ops::ConvolutionGeometry& g)
      : width(g.group_inputs()), taps(g.taps()), channels(g.inputs) {}

  Index tap_stride() const { return width * kLanes; }
  Index floats() const { return round_up(channels, kLanes) * taps * width; }

  /// Calls `visit(packed offset, c, c ^ r, tap)` for each weight.
  template <class Visit>
  void for_weights(const Visit& visit) const {
    for (Index c = 0; c < channels; ++c) {
      const Index first = c / kLanes * taps * tap_stride() + c % kLanes;
      for (Index r = 0; r < width; ++r) {
        for (Index tap = 0; tap < taps; ++tap)
          visit(first + tap * tap_stride() + r * kLanes, c, c ^ r, tap);
      }
    }
  }
  Index stored(Index input, Index output, Index tap) const {
    return (output * width + (input & (width - 1))) * taps + tap;
  }

  Index width, taps, channels;
};

inline const float* packed_in_lanes(const ConvArgs& args, Scratch& scratch) {
  const LaneOrder order(args.geometry);
  return packed_filter(args, {Packing::kDepthwise}, order.floats(), scratch, [&](float* packed) {
    order.for_weights([&](Index at, Index source, Index target, Index tap) {
      packed[at] = args.weights[args.transposed ? order.stored(target, source, tap)
                                                : order.stored(source, target, tap)];
    });
  });
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
