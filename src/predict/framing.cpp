#include "predict/framing.hpp"

#include <cmath>

#include "graph/shapes.hpp"

namespace caffe {
namespace {

constexpr Index kMultipleOfAllStrides = Index{128} * 3 * 5;
constexpr int kMaxPadding = 512;

}  // namespace

std::optional<Frame> choose_frame(Graph graph, ValueId input, ValueId output, int axis,
                                  int length) {
  const Shape built = graph.values[input].shape;
  const Index built_output = graph.values[output].shape[axis];
  const auto output_at = [&](Index size) -> Index {
    graph.values[input].shape = built.with(axis, size);
    if (!accepts_shapes(graph)) return 0;  // the branches of the net disagree at this size
    return graph.values[output].shape[axis];
  };
  const Index growth = output_at(built[axis] + kMultipleOfAllStrides) - built_output;
  if (growth <= 0) return std::nullopt;
  const double stride = double{kMultipleOfAllStrides} / static_cast<double>(growth);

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
