// Pooling with ONNX's rounding and counting.
#include <cfloat>

#include "importer/operators/operators.hpp"
#include "importer/operators/window.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

// The windows along one axis.
struct PooledAxis {
  // ONNX and PyTorch drop a last window that starts beyond the image.
  Index outputs(Index size, bool rounds_up) const {
    const Index slack = size + begin + end - kernel + (rounds_up ? stride - 1 : 0);
    if (slack < 0) fail("its kernel of ", kernel, " is larger than its input of ", size);
    return slack / stride + (rounds_up && slack / stride * stride >= size + begin ? 0 : 1);
  }

  Index kernel = 1, stride = 1, begin = 0, end = 0;
};
using PooledAxes = std::array<PooledAxis, 2>;

class Pooler {
 public:
  Pooler(Operation& op, bool is_average)
      : op_(op),
        is_average_(is_average),
        rounds_up_(op.flag("ceil_mode")),
        counts_padding_(is_average && op.flag("count_include_pad")),
        tops_(op.gives(1) ? 2 : 1) {}

  Blob pool(Blob x, PooledAxes axes) const {
    const bool is_even = axes[0].begin == axes[0].end && axes[1].begin == axes[1].end;
    const bool is_narrow = std::ranges::all_of(
        axes, [](const PooledAxis& axis) { return max(axis.begin, axis.end) < axis.kernel; });
    if (counts_padding_ && !(is_even && is_narrow)) {
      const Indices wanted = sizes(x, axes);
      x = pad(op_, x, 2, {axes[0].begin, axes[1].begin}, {axes[0].end, axes[1].end}).blob;
      return pool_clipped(x, without_padding(axes), wanted);
    }
    if (!is_narrow) refuse("its padding is as wide as its kernel");
    if (const std::optional<Blob> y = pool_padded_image(x, axes)) return *y;
    return pool_clipped(x, axes, sizes(x, axes));
  }

 private:
  static PooledAxes without_padding(PooledAxes axes) {
    for (PooledAxis& axis : axes) axis.begin = axis.end = 0;
    return axes;
  }

  Indices sizes(Blob x, const PooledAxes& axes) const {
    return {axes[0].outputs(x.shape()[2], rounds_up_), axes[1].outputs(x.shape()[3], rounds_up_)};
  }
  static Indices sizes(Blob y) { return {y.shape()[2], y.shape()[3]}; }

  bool needs_rounding_up(const PooledAxes& axes) const {
    return rounds_up_ || axes[0].end > axes[0].begin || axes[1].end > axes[1].begin;
  }

  // Caffe's pooling pads both ends of an axis by `begin`.
  Blob layer(Blob x, const PooledAxes& axes, bool rounds_up, bool counts_padding) const {
    const auto& [rows, columns] = axes;
    Block block("pooling_param");
    block("pool", is_average_ ? "AVE" : "MAX");
    set_sizes(block, "kernel_size", "kernel", {rows.kernel, columns.kernel}, 0);
    set_sizes(block, "stride", "stride", {rows.stride, columns.stride}, 1);
    set_sizes(block, "pad", "pad", {rows.begin, columns.begin}, 0);
    if (!rounds_up && rows.stride * columns.stride > 1) block("round_mode", "FLOOR");
    if (is_average_ && !counts_padding && rows.begin + columns.begin > 0)
      block("count_include_pad", false);
    return op_.add({.type = "Pooling", .bottoms = {x}, .block = block, .tops = tops_});
  }

  // Exporters write an average that counts its padding as a Pad, and then an average.
  std::optional<Blob> pool_padded_image(Blob x, PooledAxes axes) const {
    const Indices wanted = sizes(x, axes);
    const bool rounds_up = needs_rounding_up(axes);
    Indices begin(2);
    Indices end(2);
    if (!is_average_ || axes[0].begin + axes[1].begin > 0 || !take_over_padding(x, begin, end) ||
        begin != end || begin[0] >= axes[0].kernel || begin[1] >= axes[1].kernel)
      return std::nullopt;
    for (int i = 0; i < 2; ++i) axes[i].begin = begin[i];
    const Blob y = layer(x, axes, rounds_up, true);
    return sizes(y) == wanted ? std::optional(y) : std::nullopt;
  }

  // Padding that does not count only decides which windows there are. So the layer pads by whole
  // strides more until it has them all, and the surplus is cut off.
  Blob pool_clipped(Blob x, PooledAxes axes, const Indices& wanted) const {
    const bool rounds_up = needs_rounding_up(axes);
    Indices skipped(2);
    for (int i = 0; i < 2; ++i) {
      PooledAxis& axis = axes[i];
      const auto available = [&] {
        const Index slack = x.shape()[2 + i] + 2 * axis.begin - axis.kernel;
        return slack + axis.stride <= 0 ? 0 : divide_up(slack + axis.stride, axis.stride);
      };
      for (; rounds_up && available() < skipped[i] + wanted[i]; axis.begin += axis.stride)
        ++skipped[i];
    }
    const Blob y = layer(x, axes, rounds_up, counts_padding_);
    if (sizes(y) == wanted && skipped == Indices(2)) return y;
    if (tops_ > 1) refuse("it gives indices, and its windows are not those of a Pooling layer");
    const auto surplus = [&](int i) { return sizes(y)[i] - skipped[i] - wanted[i]; };
    return pad(op_, y, 2, {-skipped[0], -skipped[1]}, {-surplus(0), -surplus(1)}).blob;
  }

  Operation& op_;
  bool is_average_, rounds_up_, counts_padding_;
  int tops_;
};

// Along each axis in turn, the maximum of the slices that the taps read.
Operand dilated_maximum(Operation& op, Operand x, const SlidingWindow& window) {
  if (op.node().type != "MaxPool" || op.gives(1) || std::ranges::max(window.kernel) > 64)
    refuse("with dilation, only a maximum of up to 64 taps is supported, and without indices");
  op.ignore({"storage_order"});
  for (int i = 0; i < window.axes(); ++i) {
    const PooledAxis axis{window.extent(i), window.stride[i], window.begin[i], window.end[i]};
    const Index size = x.shape()[2 + i];
    const Index span = (axis.outputs(size, op.flag("ceil_mode")) - 1) * axis.stride + axis.kernel;
    const Operand padded =
        pad(op, x, 2 + i, {axis.begin}, {span - size - axis.begin}, "CONSTANT", -FLT_MAX);
    for (Index first = 0; first < axis.kernel; first += window.dilation[i]) {
      const Index end = first + 1 < axis.kernel ? first + 1 - axis.kernel : Range::kOpen;
      const Operand tap = slice(op, padded, {{2 + i, first, end, axis.stride}});
      x = first == 0 ? tap : combine(op, x, Binary::kMaximum, tap);
    }
  }
  return x;
}

Operands translate_pooling(Operation& op) {
  const Operand x = op.blob(op.input(0));
  if (x.rank() < 3) fail("it needs spatial axes, and its input is ", x.shape());
  if (!op.has_attribute("kernel_shape")) fail("its attribute kernel_shape is missing");
  const SlidingWindow window(op, x.shape(), read_sizes(op, "kernel_shape", x.rank() - 2, 1));
  if (window.dilation != Indices(window.axes(), 1)) return {dilated_maximum(op, x, window)};
  if ((op.flag("storage_order") || x.rank() != 4) && op.gives(1))
    refuse("it gives indices other than those of images in row-major order");
  const Pooler pooler(op, op.node().type == "AveragePool");
  const auto along = [&](int i) {
    return PooledAxis{window.kernel[i], window.stride[i], window.begin[i], window.end[i]};
  };
  const Indices ones(window.axes(), 1);
  const Indices zeros(window.axes(), 0);
  if (!op.gives(1) && window.kernel == ones && window.stride == ones && window.begin == zeros &&
      window.end == zeros)
    return {x};  // what an adaptive pooling to its input's size becomes

  if (x.rank() == 4) {
    const Blob y = pooler.pool(x.blob, {along(0), along(1)});
    if (!op.gives(1)) return {y};
    return {y, as_indices({y.layer, 1})};
  }
  return {along_each_axis(op, x, [&](Blob image, int axis) {
    return pooler.pool(image, {along(axis - 2), {}});
  })};
}

Translate pooling_globally(Reduction how) {
  return [=](Operation& op) -> Operands {
    const Operand& x = op.input(0);
    if (x.rank() < 3) fail("it needs spatial axes, and its input is ", x.shape());
    return {reduce(op, x, how, counting(2, x.rank()))};
  };
}

Operands translate_region_pooling(Operation& op) {
  const Indices bins = read_sizes(op, "pooled_shape", 2, 1);
  return {op.add({"ROIPooling",
                  {op.blob(op.input(0)), op.blob(op.input(1))},
                  Block("roi_pooling_param")("pooled_h", bins[0])("pooled_w", bins[1])(
                      "spatial_scale", op.real("spatial_scale", 1))})};
}

}  // namespace

Operators pooling_operators() {
  return {{"MaxPool", translate_pooling},
          {"AveragePool", translate_pooling},
          {"MaxRoiPool", translate_region_pooling},
          {"GlobalMaxPool", pooling_globally(Reduction::kMaximum)},
          {"GlobalAveragePool", pooling_globally(Reduction::kMean)}};
}

}  // namespace caffe::importer
