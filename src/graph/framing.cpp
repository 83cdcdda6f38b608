#include "graph/framing.hpp"

#include <cmath>

#include "graph/shapes.hpp"

namespace caffe {
namespace {

// The second is for nets that refuse so large an image, as those with pooling masks do.
constexpr std::array<Index, 2> kMultiplesOfStrides = {Index{128} * 27 * 5 * 7, Index{128} * 3 * 5};
constexpr int kMaxPadding = 512;

// Sizes to try building a net at: multiples of the usual strides, then those plus one, as nets with
// centred pooling like.
std::vector<cv::Size> paddings(cv::Size size) {
  std::vector<cv::Size> sizes;
  for (const int extra : {0, 1}) {
    for (const int stride : {1, 2, 4, 8, 16, 32, 64, 128, 3, 6, 12, 24, 48, 9, 5, 10, 20}) {
      const auto pad = [&](int side) {
        return static_cast<int>(round_up(side - extra, stride)) + extra;
      };
      sizes.emplace_back(pad(size.width), pad(size.height));
    }
  }
  return sizes;
}

}  // namespace

void build_at_some_size(cv::Size size, const std::function<void(cv::Size)>& build) {
  std::exception_ptr first_error;
  for (const cv::Size padded : paddings(size)) {
    try {
      return build(padded);
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

std::vector<double> strides_of(Graph graph, ValueId input, int axis) {
  const std::vector<Value> before = graph.values;
  const Shape& built = before[input].shape;
  const auto* added = std::ranges::find_if(kMultiplesOfStrides, [&](Index multiple) {
    graph.values[input].shape = built.with(axis, built[axis] + multiple);
    return accepts_shapes(graph);
  });
  if (added == kMultiplesOfStrides.end()) return {};
  std::vector<double> strides(before.size());
  for (std::size_t id = 0; id < before.size(); ++id) {
    if (before[id].shape.rank() != 4) continue;
    const Index growth = graph.values[id].shape[axis] - before[id].shape[axis];
    if (growth > 0) strides[id] = static_cast<double>(*added) / static_cast<double>(growth);
  }
  return strides;
}

std::optional<Frame> choose_frame(Graph graph, ValueId input, ValueId output, int axis,
                                  int length) {
  const std::vector<double> strides = strides_of(graph, input, axis);
  if (strides.empty() || strides[output] == 0) return std::nullopt;
  const double stride = strides[output];
  const Shape built = graph.values[input].shape;
  const auto output_at = [&](Index size) -> Index {
    graph.values[input].shape = built.with(axis, size);
    if (!accepts_shapes(graph)) return 0;  // the branches of the net disagree at this size
    return graph.values[output].shape[axis];
  };

  // The margin is what the output does not cover. It is 0 at the sizes that the strides divide,
  // unless the net's windows are unpadded; then it is lost from both edges alike.
  std::optional<Frame> best;
  int best_margin = 0;
  for (int size = length; size <= length + kMaxPadding && !(best && best_margin == 0); ++size) {
    const auto covered =
        static_cast<int>(std::lround(stride * static_cast<double>(output_at(size))));
    const int margin = size - covered;
    if (covered < length || (best && std::abs(margin) >= std::abs(best_margin))) continue;
    const int before = max(margin, 0) / 2;
    best = {before, size - length - before, covered};
    best_margin = margin;
  }
  return best;
}

}  // namespace caffe
