#include "layers/spatial/sliding_window.hpp"

#include "layers/spatial/window_settings.hpp"

namespace caffe {

SlidingWindow::SlidingWindow(const Settings& settings)
    : settings_(settings),
      axis_(settings),
      kernel_(settings.has("kernel_size") || settings.has("kernel_h") || settings.has("kernel_w")
                  ? read_sizes("kernel", "kernel_size", 1, 0)
                  : Sizes{"kernel_size", {}}),
      stride_(read_sizes("stride", "stride", 1, 1)),
      pad_(read_sizes("pad", "pad", 0, 0)),
      dilation_(read_sizes("", "dilation", 1, 1)) {}

SlidingWindow::Sizes SlidingWindow::read_sizes(const std::string& stem, const char* field,
                                               Index minimum, Index otherwise) const {
  std::vector<Index> values = settings_.integers(field);
  for (const Index value : values)
    read_size_pair(settings_, stem, field, {value}, minimum, otherwise);
  if (!values.empty()) return {field, values};
  const auto [rows, columns] = read_size_pair(settings_, stem, field, {}, minimum, otherwise);
  return {field, rows == columns ? std::vector{rows} : std::vector{rows, columns}};
}

Index SlidingWindow::size_at(const Sizes& sizes, int i, int count) const {
  if (sizes.values.size() == 1) return sizes.values[0];
  if (sizes.values.empty()) settings_.location().fail(sizes.field, " is missing");
  if (std::ssize(sizes.values) != count)
    settings_.location(sizes.field)
        .fail(sizes.field, " has ", sizes.values.size(), " values, but the bottom has ", count,
              " spatial axes");
  return sizes.values[i];
}

bool SlidingWindow::is_pointwise() const {
  const auto all_are = [](const Sizes& sizes, Index size) {
    return std::ranges::count(sizes.values, size) == std::ssize(sizes.values);
  };
  return all_are(kernel_, 1) && all_are(stride_, 1) && all_are(pad_, 0);
}

ops::Window SlidingWindow::along(int i, int count) const {
  return {0,
          0,
          size_at(kernel_, i, count),
          size_at(stride_, i, count),
          size_at(pad_, i, count),
          size_at(dilation_, i, count)};
}

Shape SlidingWindow::slide(const Shape& shape, bool transposed) const {
  const int count = spatial_axes(shape);
  if (count > ops::Im2colGeometry::kMaxAxes)
    fail("it takes up to ", ops::Im2colGeometry::kMaxAxes, " spatial axes, and a bottom of shape ",
         shape, " has ", count);
  if (count == 0 && !is_pointwise() && !std::exchange(has_warned_, true))
    settings_.location().warn(
        "kernel_size, stride and pad have no effect, since a bottom of shape ", shape,
        " has no spatial axes");
  std::vector<Index> sizes = shape.sizes();
  for (int i = 0; i < count; ++i) {
    const ops::Window w = along(i, count);
    Index& size = sizes[sizes.size() - count + i];
    if (transposed) {
      size = w.stride * (size - 1) + w.extent() - 2 * w.pad;
      if (size < 1)
        settings_.location("pad").fail("pad ", w.pad, " leaves an output of size ", size);
    } else if (w.extent() <= size + 2 * w.pad) {
      size = (size + 2 * w.pad - w.extent()) / w.stride + 1;
    } else {
      settings_.location("kernel_size")
          .fail("kernel_size ", w.kernel,
                w.dilation > 1 ? concat(" with dilation ", w.dilation) : "",
                " is larger than the input of size ", size, " with pad ", w.pad);
    }
  }
  return Shape(sizes);
}

ops::Im2colGeometry SlidingWindow::im2col_geometry(const Shape& x, const Shape& y,
                                                   bool one_matrix) const {
  const int axis = channel_axis(x);
  ops::Im2colGeometry result{x.count(0, axis), x[axis], spatial_axes(x), {}, one_matrix};
  for (int i = 0; i < result.rank; ++i) {
    result.axes[i] = along(i, result.rank);
    result.axes[i].input = x[axis + 1 + i];
    result.axes[i].output = y[axis + 1 + i];
  }
  return result;
}

OnnxBuilder::Attributes SlidingWindow::attributes(int count) const {
  const auto all = [&](const Sizes& sizes, int rounds) {
    std::vector<Index> values(std::size_t{1} * rounds * count);
    for (int i = 0; i < rounds * count; ++i) values[i] = size_at(sizes, i % count, count);
    return values;
  };
  return {{"kernel_shape", all(kernel_, 1)},
          {"strides", all(stride_, 1)},
          {"pads", all(pad_, 2)},
          {"dilations", all(dilation_, 1)}};
}

}  // namespace caffe
