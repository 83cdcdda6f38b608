// Channels-last pooling: the loops of ops/pooling.hpp and ops/region_pooling.hpp, for a few vectors
// of channels at a time.
#include "ops/pooling.hpp"

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/prefetcher.hpp"
#include "ops/region_pooling.hpp"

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

  HWY_INLINE Index area() const {
    return max<Index>(rows.end - rows.begin, 0) * max<Index>(columns.end - columns.begin, 0);
  }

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

// Like `for_windows`, for the bins of regions. A task is a row of bins.
template <class Body>
bool for_bins(const ops::RegionBins& bins, bool have_own_channels, Workers& workers,
              const Body& given) {
  if (bins.x.layout != Layout::kChannelsLast || bins.y.layout != Layout::kChannelsLast)
    return false;
  workers.for_each(bins.y.images * bins.y.rows, [&](Index line, int /*thread*/) {
    const Body body = given;
    const Index region = line / bins.y.rows;
    const Index row = line % bins.y.rows;
    const ops::Range rows = bins.rows(region, row);
    for (Index column = 0; column < bins.y.columns; ++column) {
      const ops::Range columns = bins.columns(region, column);
      const Index target = bins.y.offset(region, 0, row, column);
      const Index origin = bins.x.offset(
          bins.image(region), have_own_channels ? bins.first_channel(row, column) : 0, 0, 0);
      for_blocks<4>(0, divide_up(bins.y.channels, kLanes),
                    [&](auto count, Index vector) CAFFE_INLINE {
                      const Index c = vector * kLanes;
                      body(PoolWindow<count>{row, column, target + c, bins.y.channels - c, rows,
                                             columns, origin + c, bins.x.columns, bins.x.channels});
                    });
    }
  });
  return true;
}

// The body of a kernel that takes maxima.
template <bool kTracksWinners>
struct TakeMaxima {
  const float* x;
  float* y;
  std::int32_t* winner;

  template <int kCount>
  HWY_INLINE void operator()(const PoolWindow<kCount>& window) const {
    const auto number = [&](Index row, Index column)
                            CAFFE_INLINE { return row * window.other_width + column; };
    const Index first = window.area() == 0 ? -1 : number(window.rows.begin, window.columns.begin);
    Vector best[kCount];
    hn::Vec<Integers> where[kCount];
    unrolled<kCount>([&](int v) CAFFE_INLINE {
      best[v] = first < 0 ? splat(0)
                          : load(x + window.other_origin + first * window.channels + v * kLanes);
      where[v] = hn::Set(kIntegers, static_cast<std::int32_t>(first));
    });
    window.for_box([&](int v, Index offset, Index row, Index column) CAFFE_INLINE {
      const Vector value = load(x + offset);
      if (kTracksWinners) {
        const auto here = hn::Set(kIntegers, static_cast<std::int32_t>(number(row, column)));
        where[v] =
            hn::IfThenElse(hn::RebindMask(kIntegers, hn::Gt(value, best[v])), here, where[v]);
      }
      best[v] = greater(value, best[v]);
    });
    window.write(kFloats, best, y);
    if (kTracksWinners) window.write(kIntegers, where, winner);
  }
};

template <int kCount>
HWY_INLINE void write_sums(const PoolWindow<kCount>& window, const float* x, float weight,
                           float* y) {
  Vector sums[kCount];
  unrolled<kCount>([&](int v) CAFFE_INLINE { sums[v] = splat(0); });
  window.for_box([&](int v, Index offset, Index /*y*/, Index /*x*/)
                     CAFFE_INLINE { sums[v] = hn::Add(sums[v], load(x + offset)); });
  unrolled<kCount>([&](int v) CAFFE_INLINE { sums[v] = hn::Mul(sums[v], splat(weight)); });
  window.write(kFloats, sums, y);
}

bool max_pool(const ops::MaxPool& op, Workers& workers) {
  const auto run = [&](const auto& body) {
    return for_windows<Side::kOutputs>(op.geometry, workers, {op.x}, body);
  };
  return op.winner != nullptr ? run(TakeMaxima<true>{op.x, op.y, op.winner})
                              : run(TakeMaxima<false>{op.x, op.y});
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
        write_sums(window, op.x, op.geometry.average_weight(window.row, window.column), op.y);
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

bool max_of_bins(const ops::MaxOfBins& op, Workers& workers) {
  return op.winner != nullptr
             ? for_bins(op.bins, false, workers, TakeMaxima<true>{op.x, op.y, op.winner})
             : for_bins(op.bins, false, workers, TakeMaxima<false>{op.x, op.y});
}

bool mean_of_bins(const ops::MeanOfBins& op, Workers& workers) {
  return for_bins(
      op.bins, true, workers, [op]<int kCount>(const PoolWindow<kCount>& window) CAFFE_INLINE {
        write_sums(window, op.x, 1 / static_cast<float>(max<Index>(window.area(), 1)), op.y);
      });
}

// A task has whole cache lines of channels, few enough that its part of dx stays in the cache.
bool max_of_bins_backward(const ops::MaxOfBinsBackward& op, Workers& workers) {
  if (op.bins.x.layout != Layout::kChannelsLast) return false;
  const Index grain = round_up(workers.even_grain(op.size(), 128), kCacheLineFloats);
  workers.for_ranges(op.size(), grain, [op](Index begin, Index end) { op.add(begin, end); });
  return true;
}

bool mean_of_bins_backward(const ops::MeanOfBinsBackward& op, Workers& workers) {
  const ImageView& y = op.bins.y;
  workers.for_each(y.rows * y.columns,
                   [&](Index bin, int /*thread*/) { op.add(bin, 0, y.channels); });
  return true;
}

void offer_pooling(Device* device, Workers* workers) {
  offer(*device, *workers, max_pool);
  offer(*device, *workers, max_pool_backward);
  offer(*device, *workers, average_pool);
  offer(*device, *workers, average_pool_backward);
  offer(*device, *workers, max_of_bins);
  offer(*device, *workers, max_of_bins_backward);
  offer(*device, *workers, mean_of_bins);
  offer(*device, *workers, mean_of_bins_backward);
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
