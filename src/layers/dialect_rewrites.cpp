#include "layers/dialect_rewrites.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <tuple>

namespace caffe::rewrite {
namespace {

// Crop takes its size from a second blob, which a pooling makes. Beyond this, Slice is cheaper.
constexpr Index kLargestCrop = 4;

double identity(Index row, Index column) { return row == column ? 1 : 0; }

// x with the sizes that y has in its axes [first, last). The others must have a size of 1.
Blob expand(DialectBuilder& net, Blob x, const Shape& y, int first, int last) {
  x = net.reshape(x, with_rank(x.shape, y.rank()).slice(first, last));
  for (int axis = first; axis < last; ++axis) {
    if (x.shape[axis - first] == y[axis]) continue;
    net.fix_size(axis);
    x = net.tile(x, axis - first, y[axis]);
  }
  return x;
}

// Enlarges one axis, as a deconvolution.
struct Spreading {
  ops::Window window;
  std::vector<double> taps;
  bool fades = false;  ///< the weights of some output sum to less than 1

  double weight(Index out, Index in) const {
    const Index tap = out - window.source(in, 0);
    return tap >= 0 && tap < window.kernel ? taps[tap] : 0;
  }
};

Spreading box(Index stride) { return {plain_window(stride, stride), std::vector(stride, 1.0)}; }

Spreading tent(Index stride, Index kernel, Index pad) {
  Spreading result{plain_window(kernel, stride, pad), {}};
  for (Index tap = 0; tap < kernel; ++tap)
    result.taps.push_back(1 - static_cast<double>(std::abs(2 * tap + 1 - kernel)) /
                                  static_cast<double>(2 * stride));
  return result;
}

// Whether it has these weights, once each output is divided by the sum of its own. That matters at
// the border, where a deconvolution reads zeros and a resizing repeats the last pixel.
bool fit(Spreading& spreading, Index inputs, Index outputs, const Entry& weight) {
  constexpr double kRounding = 1e-6;
  for (Index out = 0; out < outputs; ++out) {
    double sum = 0;
    for (Index in = 0; in < inputs; ++in) sum += spreading.weight(out, in);
    for (Index in = 0; in < inputs; ++in) {
      if (std::abs(spreading.weight(out, in) / sum - weight(out, in)) > kRounding) return false;
    }
    spreading.fades |= sum < 1 - kRounding;
  }
  return true;
}

// Tries the nearest pixel, and linear interpolation between pixels' centres or between corners.
std::optional<Spreading> as_spreading(Index inputs, Index outputs, const Entry& weight) {
  std::vector<Spreading> candidates;
  if (const Index factor = outputs / inputs; factor * inputs == outputs)
    candidates = {box(factor), tent(factor, 2 * factor - factor % 2, factor / 2)};
  if (const Index zoom = (outputs - 1) / max<Index>(inputs - 1, 1);
      zoom > 0 && zoom * (inputs - 1) == outputs - 1)
    candidates.push_back(tent(zoom, 2 * zoom - 1, zoom - 1));
  for (Spreading& candidate : candidates) {
    if (fit(candidate, inputs, outputs, weight)) return candidate;
  }
  return std::nullopt;
}

Blob spread(DialectBuilder& net, const Blob& x, const Spreading& rows, const Spreading& columns) {
  const Index channels = x.shape[1];
  const Index width = columns.window.kernel;
  if (rows.window.kernel * width == 1) return x;
  const Array filters =
      tabulate({channels, 1, rows.window.kernel, width}, [&](Index /*channel*/, Index tap) {
        return rows.taps[tap / width] * columns.taps[tap % width];
      });
  return net.deconvolution(x, filters, rows.window, columns.window, channels);
}

// Exchanges the middle axes of outer x a x b x inner. The weights are an identity of the shorter
// one.
Blob exchange(DialectBuilder& net, const Blob& x, Index outer, Index a, Index b, Index inner) {
  if (b <= a) {
    return net.convolution(net.reshape(x, {outer, 1, a * b, inner}),
                           tabulate({b, 1, b, 1}, identity), plain_window(b, b), plain_window(1));
  }
  return net.deconvolution(net.reshape(x, {outer, a, b, inner}), tabulate({a, 1, a, 1}, identity),
                           plain_window(a, a), plain_window(1));
}

}  // namespace

// The excess is taken off. Mirroring x around a bound would cost small values their precision.
Blob clip(DialectBuilder& net, Blob x, float low, float high) {
  if (low == 0) {
    x = net.relu(x);
  } else if (low > 0) {
    x = net.power(net.relu(net.power(x, 1, -low)), 1, low);
  } else if (low > -FLT_MAX) {
    x = net.eltwise("SUM", x, net.relu(net.power(x, -1, low)));
  }
  return high < FLT_MAX ? net.difference(x, net.relu(net.power(x, 1, -high))) : x;
}

// Scale and Bias broadcast an operand that has a run of the axes. Any gaps in the run are tiled.
Blob broadcast(DialectBuilder& net, const std::string& operation, Blob a, Blob b, const Shape& y) {
  const auto priority = [](const Blob& x) {
    return std::tuple(!x.is_constant, x.shape.rank(), x.shape.count());
  };
  if (priority(a) < priority(b)) std::swap(a, b);
  if (a.shape.rank() < y.rank()) net.fix_size(0);
  a = expand(net, a, y, 0, y.rank());

  const Shape sizes = with_rank(b.shape, y.rank());
  const bool has_batch =
      !b.is_constant && b.shape.rank() == y.rank() && y.rank() > 0 && sizes[0] == y[0];
  if (has_batch && sizes == y) return net.eltwise(operation, a, b);
  int first = 0;
  int last = y.rank();
  while (last > (has_batch ? 1 : 0) && sizes[last - 1] == 1) --last;
  while (!has_batch && first < last && sizes[first] == 1) ++first;
  b = expand(net, b, y, first, last);
  if (b.shape == y) return net.eltwise(operation, a, b);
  if (operation == "PROD") return net.scale(a, first, b);
  if (operation == "SUM") return net.bias(a, first, b);
  return net.eltwise(operation, a, net.bias(net.power(a, 0, 0), first, b));
}

Blob reduce(DialectBuilder& net, const std::string& method, const Blob& x, int first, int last) {
  if (x.shape.rank() == 4 && first == 2 && last == 4) return net.global_pooling(method, x);
  Shape y = x.shape;
  for (int axis = first; axis < last; ++axis) {
    net.fix_size(axis);
    y = y.with(axis, 1);
  }
  if (y == x.shape) return x;
  const Shape columns{x.shape.count(0, first), 1, x.shape.count(first, last),
                      x.shape.count(last, x.shape.rank())};
  return net.reshape(
      net.pooling(method, net.reshape(x, columns), plain_window(columns[2]), plain_window(1)), y);
}

Blob standardize(DialectBuilder& net, const Blob& x, int first, int last, float eps) {
  const Blob mean = reduce(net, "AVE", x, first, last);
  const Blob centred = broadcast(net, "SUM", x, net.power(mean, -1, 0), x.shape);
  const Blob variance = reduce(net, "AVE", net.power(centred, 1, 0, 2), first, last);
  return broadcast(net, "PROD", centred, net.power(variance, 1, eps, -0.5F), x.shape);
}

Blob trim(DialectBuilder& net, const Blob& x, const Margins& margins) {
  const auto [top, bottom, left, right] = margins;
  const Index cut = max(top + bottom, left + right);
  if (cut == 0) return x;
  if (cut > kLargestCrop)
    return net.slice(net.slice(x, 2, top, x.shape[2] - bottom), 3, left, x.shape[3] - right);
  const Blob model =
      net.pooling("MAX", x, plain_window(top + bottom + 1), plain_window(left + right + 1));
  return net.crop(x, model, top, left);
}

Blob pad(DialectBuilder& net, const Blob& x, const Margins& margins) {
  const auto [top, bottom, left, right] = margins;
  if (top + bottom + left + right == 0) return x;
  // A convolution pads both sides alike. A longer filter, with its 1 at one end, shortens one side.
  const ops::Window rows = plain_window(std::abs(top - bottom) + 1, 1, max(top, bottom));
  const ops::Window columns = plain_window(std::abs(left - right) + 1, 1, max(left, right));
  const Index one = (rows.pad - top) * columns.kernel + columns.pad - left;
  const Array filters = tabulate({x.shape[1], 1, rows.kernel, columns.kernel},
                                 [&](Index /*channel*/, Index tap) { return identity(tap, one); });
  return net.convolution(x, filters, rows, columns);
}

Blob enlarge(DialectBuilder& net, const Blob& x, Index row_factor, Index column_factor) {
  return spread(net, x, box(row_factor), box(column_factor));
}

Blob select(DialectBuilder& net, const Blob& x, int axis, Index begin, Index count, Index step) {
  if (step == 1) return net.slice(x, axis, begin, begin + count);
  if (step < 0 || x.shape.rank() != 4 || axis < 2) {
    return multiply_axis(net, x, axis, count,
                         [&](Index out, Index in) { return identity(begin + out * step, in); });
  }
  return net.pooling("MAX", net.slice(x, axis, begin, begin + (count - 1) * step + 1),
                     plain_window(1, axis == 2 ? step : 1), plain_window(1, axis == 3 ? step : 1));
}

Blob multiply_axis(DialectBuilder& net, const Blob& x, int axis, Index outputs,
                   const Entry& weight) {
  const Shape& shape = x.shape;
  if (axis == shape.rank() - 1) return net.inner_product(x, outputs, weight);
  net.fix_size(axis);
  const Shape images{shape.count(0, axis), shape[axis], shape[axis + 1],
                     shape.count(axis + 2, shape.rank())};
  const Blob y =
      net.convolution(net.reshape(x, images), tabulate({outputs, shape[axis], 1, 1}, weight),
                      plain_window(1), plain_window(1));
  return net.reshape(y, shape.with(axis, outputs));
}

Blob resample(DialectBuilder& net, const Blob& x, const Shape& y,
              const std::array<Entry, 2>& weights) {
  net.fix_size(2);
  const std::optional<Spreading> rows = as_spreading(x.shape[2], y[2], weights[0]);
  const std::optional<Spreading> columns = as_spreading(x.shape[3], y[3], weights[1]);
  if (!rows || !columns)
    return multiply_axis(net, multiply_axis(net, x, 3, y[3], weights[1]), 2, y[2], weights[0]);
  Blob enlarged = spread(net, x, *rows, *columns);
  if (!rows->fades && !columns->fades) return enlarged;
  // A Scale by a constant map would do too, but OpenCV takes that for a scale of the channels.
  const Blob sums = spread(net, net.power(x, 0, 1), *rows, *columns);
  return net.eltwise("PROD", enlarged, net.power(sums, 1, 0, -1));
}

// Each round brings the next run of axes forward, past those that are still to be placed.
Blob permute(DialectBuilder& net, Blob x, const std::vector<Index>& order) {
  const std::vector<Index> sizes = x.shape.sizes();
  const auto count = [&](auto first, auto last) {
    return std::accumulate(first, last, Index{1},
                           [&](Index product, Index axis) { return product * sizes[axis]; });
  };
  std::vector<Index> axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (order[0] != 0) net.fix_size(0);
  while (axes != order) {
    const auto [place, wanted] = std::ranges::mismatch(axes, order);
    const auto run = std::find(place, axes.end(), *wanted);
    const auto rest = std::mismatch(run, axes.end(), wanted).first;
    if (count(place, run) > 1 && count(run, rest) > 1)
      x = exchange(net, x, count(axes.begin(), place), count(place, run), count(run, rest),
                   count(rest, axes.end()));
    std::rotate(place, run, rest);
  }
  std::ranges::transform(order, axes.begin(), [&](Index axis) { return sizes[axis]; });
  return net.reshape(x, Shape(axes));
}

}  // namespace caffe::rewrite
