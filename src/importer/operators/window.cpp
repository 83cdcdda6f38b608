#include "importer/operators/window.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace caffe::importer {

Indices read_sizes(Operation& op, const std::string& name, int count, Index least) {
  constexpr Index kLargest = 1 << 20;
  const Indices sizes = op.list(name).value_or(Indices(count, least));
  if (std::ssize(sizes) != count)
    fail("its ", name, " must have ", counted(count, "value"), ", but has ", sizes.size());
  for (const Index size : sizes) {
    if (size < least || size > kLargest)
      fail("its ", name, " has ", size, "; it must be from ", least, " to ", kLargest);
  }
  return sizes;
}

SlidingWindow::SlidingWindow(Operation& op, const Shape& x, Indices kernel_sizes)
    : auto_pad(op.text("auto_pad", "NOTSET")),
      kernel(std::move(kernel_sizes)),
      stride(read_sizes(op, "strides", axes(), 1)),
      dilation(read_sizes(op, "dilations", axes(), 1)) {
  const Indices pads = read_sizes(op, "pads", 2 * axes(), 0);
  begin.assign(pads.begin(), pads.begin() + axes());
  end.assign(pads.begin() + axes(), pads.end());
  if (auto_pad.empty() || auto_pad == "NOTSET" || auto_pad == "VALID") return;
  if (auto_pad != "SAME_UPPER" && auto_pad != "SAME_LOWER")
    fail("its auto_pad is ", quote(auto_pad), ", which ONNX does not have");
  for (int i = 0; i < axes(); ++i) {
    const Index covered = (divide_up(x[2 + i], stride[i]) - 1) * stride[i] + extent(i);
    spread_padding(i, max<Index>(0, covered - x[2 + i]));
  }
}

void SlidingWindow::spread_padding(int axis, Index total) {
  const Index half = total >> 1;  // rounds a negative one down too
  begin[axis] = auto_pad == "SAME_UPPER" ? half : total - half;
  end[axis] = total - begin[axis];
}

void set_sizes(Block& block, const std::string& field, const std::string& stem,
               const Indices& sizes, Index usual) {
  if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) {
    block(field, sizes[0], usual);
  } else if (sizes.size() == 2 && !stem.empty()) {
    block(stem + "_h", sizes[0])(stem + "_w", sizes[1]);
  } else {
    block(field, sizes);
  }
}

bool take_over_padding(Blob& x, Indices& begin, Indices& end) {
  if (!x.is("Pad")) return false;
  const Settings padding = x.settings("pad_param");
  const Index first = padding.integer("axis") - 2;
  if (first < 0 || padding.text("mode") != "CONSTANT" ||
      !(std::abs(padding.number("value")) < FLT_MIN))
    return false;
  const Indices before = padding.integers("begin");
  const Indices after = padding.integers("end");
  for (Index i = 0; i < std::ssize(before); ++i) {
    begin[first + i] += before[i];
    end[first + i] += after[i];
  }
  x = x.bottom();
  return true;
}

}  // namespace caffe::importer
