// Channels-last pooling: the loops of ops/pooling.hpp, for a few vectors of channels at a time.
#include "ops/pooling.hpp"

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/prefetcher.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTaskFloats = 4096;

// kCount vectors of one pixel, and the box of pixels that they depend on in the other image.
template <int kVectors>
struct PoolWindow {
  static constexpr int kCount = kVectors;

  Index row, column;
  Index offset, lanes;
  ops::Range rows, columns;
  Index other_origin, other_width, channels;

  /// Calls `visit(v, offset, row, column)` for each vector of each pixel of the box.
  template <class Visit>
  HWY_INLINE void for_box(const Visit& visit) const {
    for (Index y = rows.begin; y < rows.end; ++y) {
      Index at = other_origin + (y * other_width + columns.begin) * channels;
      for (Index x = columns.begin; x < columns.end; ++x, at += channels)
        unrolled<kCount>([&](int v) CAFFE_INLINE { visit(v, at + v * kLanes, y, x); });
    }
  }

  template <class Tag>
  HWY_INLINE void write(Tag tag, const hn::Vec<Tag> (&values)[kCount], hn::TFromD<Tag>* to) const {
    unrolled<kCount>([&](int v) CAFFE_INLINE {
      store(tag, values[v], to + offset + v * kLanes, v + 1 < kCount ? kLanes : lanes - v * kLanes);
    });
  }

  HWY_INLINE void write_gradient(Vector (&values)[kCount], const ops::GradientTail& tail,
                                 float* to) const {
    apply_tail(tail, values, [&](int v) CAFFE_INLINE { return offset + v * kLanes; });
    write(kFloats, values, to);
  }
};

enum class Side { kOutputs, kInputs };

// `inputs` are the tensors with the shape of x that the body uses, which are worth prefetching.
template <Side kSide, class Body>
bool for_windows(const ops::PoolingGeometry& g, Workers& workers,
                 const std::array<const float*, 3>& inputs, const Body& given) {
  if (g.layout != Layout::kChannelsLast) return false;
  const ImageView own = kSide == Side::kOutputs ? g.y() : g.x();
  const ImageView other = kSide == Side::kOutputs ? g.x() : g.y();
  const auto reach = kSide == Side::kOutputs ? ops::cells : ops::windows_over;
  const ops::Range* columns =
      workers.scratch().tabulate(own.columns, [&](Index x) { return reach(g.columns, x); });
  const Index lines = own.images * own.rows;
  const bool prefetches = !fits_in_cache(g.x().count()) && own.columns > 1;
  workers.for_ranges(
      lines, divide_up(kTaskFloats * lines, g.x().count()), [&](Index begin, Index end) {
        const Body body = given;  // vector stores may alias anything but a local
        const Index channels = own.channels;
        for (Index line = begin; line < end; ++line) {
          const Index row = line % own.rows;
          const ops::Range rows = reach(g.rows, row);
          const Index origin = other.offset(line / own.rows, 0, 0, 0);
          Prefetcher prefetcher(own.columns);
          for (const float* tensor : inputs) {
            if (prefetches)
              prefetcher.add(stream_of(tensor, g.x(), kSide == Side::kOutputs ? 1 : 0), line,
                             lines);
          }
          for (Index x = 0; x < own.columns; ++x) {
            prefetcher.step();
            for_blocks<4>(0, divide_up(channels, kLanes),
                          [&](auto count, Index vector) CAFFE_INLINE {
                            const Index c = vector * kLanes;
                            body(PoolWindow<count>{row, x, (line * own.columns + x) * channels + c,
                                                   channels - c, rows, columns[x], origin + c,
                                                   other.columns, channels});
                          });
          }
        }
      });
  return true;
}

template <bool kTracksWinners>
bool max_pool_with(const ops::MaxPool& op, Workers& workers) {
  return for_windows<Side::kOutputs>(
      op.geometry, workers, {op.x},
      [op]<int kCount>(const PoolWindow<kCount>& window) CAFFE_INLINE {
        const auto number = [&](Index y, Index x)
                                CAFFE_INLINE { return y * window.other_width + x; };
        const bool is_empty =
            window.rows.begin >= window.rows.end || window.columns.begin >= window.columns.end;
        const Index first = is_empty ? -1 : number(window.rows.begin, window.columns.begin);
        Vector best[kCount];
        hn::Vec<Integers> where[kCount];
        unrolled<kCount>([&](int v) CAFFE_INLINE {
          best[v] = is_empty
                        ? splat(0)
                        : load(op.x + window.other_origin + first * window.channels + v * kLanes);
          where[v] = hn::Set(kIntegers, static_cast<std::int32_t>(first));
        });
        window.for_box([&](int v, Index offset, Index y, Index x) CAFFE_INLINE {
          const Vector value = load(op.x + offset);
          if (kTracksWinners) {
            where[v] = hn::IfThenElse(hn::RebindMask(kIntegers, hn::Gt(value, best[v])),
                                      hn::Set(kIntegers, static_cast<std::int32_t>(number(y, x))),
                                      where[v]);
          }
          best[v] = greater(value, best[v]);
        });
        window.write(kFloats, best, op.y);
        if (kTracksWinners) window.write(kIntegers, where, op.winner);
      });
}

bool max_pool(const ops::MaxPool& op, Workers& workers) {
  return op.winner != nullptr ? max_pool_with<true>(op, workers)
                              : max_pool_with<false>(op, workers);
}

bool max_pool_backward(const ops::MaxPoolBackward& op, Workers& workers) {
  return for_windows<Side::kInputs>(
      op.geometry, workers, {op.dx, op.tail.addend, op.tail.sign},
      [op]<int kCount>(const PoolWindow<kCount>& window) CAFFE_INLINE {
        const Index number = window.row * op.geometry.columns.input + window.column;
        const auto self = hn::Set(kIntegers, static_cast<std::int32_t>(number));
        Vector sums[kCount];
        unrolled<kCount>([&](int v) CAFFE_INLINE { sums[v] = splat(0); });
        window.for_box([&](int v, Index offset, Index /*y*/, Index /*x*/) CAFFE_INLINE {
          const auto won = hn::Eq(load(kIntegers, op.winner + offset), self);
          sums[v] = hn::Add(sums[v],
                            hn::IfThenElseZero(hn::RebindMask(kFloats, won), load(op.dy + offset)));
        });
        window.write_gradient(sums, op.tail, op.dx);
      });
}

bool average_pool(const ops::AveragePool& op, Workers& workers) {
  return for_windows<Side::kOutputs>(
      op.geometry, workers, {op.x},
      [op]<int kCount>(const PoolWindow<kCount>& window) CAFFE_INLINE {
        Vector sums[kCount];
        unrolled<kCount>([&](int v) CAFFE_INLINE { sums[v] = splat(0); });
        window.for_box([&](int v, Index offset, Index /*y*/, Index /*x*/)
                           CAFFE_INLINE { sums[v] = hn::Add(sums[v], load(op.x + offset)); });
        const Vector weight = splat(op.geometry.average_weight(window.row, window.column));
        unrolled<kCount>([&](int v) CAFFE_INLINE { sums[v] = hn::Mul(sums[v], weight); });
        window.write(kFloats, sums, op.y);
      });
}

bool average_pool_backward(const ops::AveragePoolBackward& op, Workers& workers) {
  const ops::PoolingGeometry& g = op.geometry;
  const Index width = g.columns.output;
  const float* weights = workers.scratch().tabulate(
      g.rows.output * width, [&](Index i) { return g.average_weight(i / width, i % width); });
  return for_windows<Side::kInputs>(
      g, workers, {op.dx, op.tail.addend, op.tail.sign},
      [=]<int kCount>(const PoolWindow<kCount>& window) CAFFE_INLINE {
        Vector sums[kCount];
        unrolled<kCount>([&](int v) CAFFE_INLINE { sums[v] = splat(0); });
        window.for_box([&](int v, Index offset, Index y, Index x) CAFFE_INLINE {
          sums[v] = hn::MulAdd(load(op.dy + offset), splat(weights[y * width + x]), sums[v]);
        });
        window.write_gradient(sums, op.tail, op.dx);
      });
}

void offer_pooling(Device* device, Workers* workers) {
  offer(*device, *workers, max_pool);
  offer(*device, *workers, max_pool_backward);
  offer(*device, *workers, average_pool);
  offer(*device, *workers, average_pool_backward);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_pooling);

void install_pooling(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_pooling)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
