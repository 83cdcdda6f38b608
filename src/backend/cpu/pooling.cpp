// Channels-last pooling: the loops of ops/pooling.hpp, for a vector of channels at a time.
#include "ops/pooling.hpp"

#include "backend/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/pooling.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Floats> kIntegers;

// A vector of channels of one pixel, and the box of pixels that it depends on in the other image.
struct PoolWindow {
  Index row, column;
  Index offset, lanes;
  ops::Range rows, columns;
  Index other_origin, other_width, channels;

  /// Calls `visit(offset, row, column)` for each pixel of the box.
  template <class Visit>
  HWY_INLINE void for_box(const Visit& visit) const {
    for (Index y = rows.begin; y < rows.end; ++y) {
      for (Index x = columns.begin; x < columns.end; ++x) {
        visit(other_origin + (y * other_width + x) * channels, y, x);
      }
    }
  }
};

enum class Side { kOutputs, kInputs };

template <Side kSide, class Body>
bool for_windows(const ops::PoolingGeometry& g, Workers& workers, const Body& body) {
  if (g.layout != Layout::kChannelsLast) return false;
  const ImageView own = kSide == Side::kOutputs ? g.y() : g.x();
  const ImageView other = kSide == Side::kOutputs ? g.x() : g.y();
  const auto reach = kSide == Side::kOutputs ? ops::cells : ops::windows_over;
  const ops::Range* columns =
      workers.scratch().tabulate(own.columns, [&](Index x) { return reach(g.columns, x); });
  workers.for_each(own.images * own.rows, [&](Index line, int /*thread*/) {
    const Index channels = own.channels;
    const Index row = line % own.rows;
    const ops::Range rows = reach(g.rows, row);
    const Index origin = other.offset(line / own.rows, 0, 0, 0);
    for (Index x = 0; x < own.columns; ++x) {
      for (Index c = 0; c < channels; c += kLanes) {
        body(PoolWindow{row, x, (line * own.columns + x) * channels + c, channels - c, rows,
                        columns[x], origin + c, other.columns, channels});
      }
    }
  });
  return true;
}

bool max_pool(const ops::MaxPool& op, Workers& workers) {
  return for_windows<Side::kOutputs>(op.geometry, workers, [&op](const PoolWindow& window) {
    Vector best = splat(0);
    auto where = hn::Set(kIntegers, -1);
    bool first = true;
    window.for_box([&](Index offset, Index y, Index x) {
      const Vector value = load(op.x + offset);
      const auto here = hn::Set(kIntegers, static_cast<std::int32_t>(y * window.other_width + x));
      const auto wins = first ? hn::FirstN(kFloats, kLanes) : hn::Gt(value, best);
      best = hn::IfThenElse(wins, value, best);
      where = hn::IfThenElse(hn::RebindMask(kIntegers, wins), here, where);
      first = false;
    });
    store(best, op.y + window.offset, window.lanes);
    store(kIntegers, where, op.winner + window.offset, window.lanes);
  });
}

bool max_pool_backward(const ops::MaxPoolBackward& op, Workers& workers) {
  return for_windows<Side::kInputs>(op.geometry, workers, [&op](const PoolWindow& window) {
    const Index number = window.row * op.geometry.columns.input + window.column;
    const auto self = hn::Set(kIntegers, static_cast<std::int32_t>(number));
    Vector sum = splat(0);
    window.for_box([&](Index offset, Index /*y*/, Index /*x*/) {
      const auto won = hn::Eq(load(kIntegers, op.winner + offset), self);
      sum = hn::Add(sum, hn::IfThenElseZero(hn::RebindMask(kFloats, won), load(op.dy + offset)));
    });
    store(sum, op.dx + window.offset, window.lanes);
  });
}

bool average_pool(const ops::AveragePool& op, Workers& workers) {
  return for_windows<Side::kOutputs>(op.geometry, workers, [&op](const PoolWindow& window) {
    Vector sum = splat(0);
    window.for_box(
        [&](Index offset, Index /*y*/, Index /*x*/) { sum = hn::Add(sum, load(op.x + offset)); });
    const float weight = op.geometry.average_weight(window.row, window.column);
    store(hn::Mul(sum, splat(weight)), op.y + window.offset, window.lanes);
  });
}

bool average_pool_backward(const ops::AveragePoolBackward& op, Workers& workers) {
  return for_windows<Side::kInputs>(op.geometry, workers, [&op](const PoolWindow& window) {
    Vector sum = splat(0);
    window.for_box([&](Index offset, Index y, Index x) {
      sum = hn::MulAdd(load(op.dy + offset), splat(op.geometry.average_weight(y, x)), sum);
    });
    store(sum, op.dx + window.offset, window.lanes);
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
