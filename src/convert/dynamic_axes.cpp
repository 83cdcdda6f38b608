#include "convert/dynamic_axes.hpp"

#include <algorithm>

#include "graph/shapes.hpp"

namespace caffe {

DynamicAxes::DynamicAxes(const Deployment& net, bool images_may_vary)
    : net_(net), trials_{net.graph().values} {
  if (net.inputs().empty()) return;
  const Shape first = net.graph().values[0].shape;
  for (const Index factor : {2, 3}) {
    attempt([&](const Shape& shape) {
      return shape.rank() > 0 && first.rank() > 0 && shape[0] == first[0]
                 ? shape.with(0, factor * shape[0])
                 : shape;
    });
  }
  for (const Node& node : net.graph().nodes) {
    for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
      if (node.layer->role(i) == Role::kLabels) attempt_more_rows(node.bottoms[i]);
    }
  }
  if (!images_may_vary || first.rank() != 4) return;
  const auto resize = [&](Index down, Index across, Index odd) {
    attempt([&](const Shape& shape) {
      if (shape.rank() != 4 || shape.slice(2, 4) != first.slice(2, 4)) return shape;
      return shape.with(2, down * (shape[2] - odd) + odd).with(3, across * (shape[3] - odd) + odd);
    });
  };
  const std::size_t earlier = trials_.size();
  // Nets that add features of several scales want multiples of their stride, or those plus one.
  for (const Index odd : {0, 1}) {
    resize(2, 3, odd);
    resize(24, 16, odd);
  }
  if (trials_.size() == earlier) resize(1, 3, 0);  // lines of text have one height
  // A Reshape that spills the extra pixels into the batch does not make a net take larger images.
  const auto spills = [&](const std::vector<Value>& trial) {
    return std::ranges::any_of(net.graph().nodes, [&](const Node& node) {
      const ValueId top = node.tops.empty() ? 0 : node.tops[0];
      return category_of(node.spec) == Category::kReshape && trial[top].shape.rank() == 4 &&
             trial[top].shape[0] != trials_[0][top].shape[0];
    });
  };
  if (std::any_of(trials_.begin() + static_cast<Index>(earlier), trials_.end(), spills))
    trials_.resize(earlier);
}

bool DynamicAxes::accepts(Graph& graph, const Change& change) const {
  for (const ValueId input : net_.inputs())
    graph.values[input].shape = change(trials_[0][input].shape);
  return accepts_shapes(graph);
}

void DynamicAxes::attempt(const Change& change) {
  Graph graph = net_.graph();
  if (accepts(graph, change)) trials_.push_back(std::move(graph.values));
}

void DynamicAxes::attempt_more_rows(ValueId id) {
  Graph graph = net_.graph();
  Value& value = graph.values[id];
  if (!value.is_input || id == 0 || value.shape.rank() == 0) return;
  value.shape = value.shape.with(0, value.shape[0] + 1);
  if (accepts_shapes(graph)) trials_.push_back(std::move(graph.values));
}

Index DynamicAxes::growth_step(int axis) const {
  constexpr Index kLongestStep = 256;
  const Shape& first = trials_[0][0].shape;
  Graph graph = net_.graph();
  const auto grows_by = [&](Index more) {
    const auto grow = [&](const Shape& shape) {
      const bool is_image = shape.rank() == 4 && shape.slice(2, 4) == first.slice(2, 4);
      return is_image ? shape.with(axis, shape[axis] + more) : shape;
    };
    return accepts(graph, grow);
  };
  for (Index step = 1; step <= kLongestStep; ++step) {
    const auto enough = max<Index>(4 * step, 64);  // to meet each remainder of the usual strides
    Index more = step;
    while (more <= enough && grows_by(more)) more += step;
    if (more > enough) return step;
  }
  return 0;
}

std::string DynamicAxes::size_rule() const {
  if (net_.inputs().empty() || trials_[0][0].shape.rank() != 4) return "";
  std::vector<std::string> rules;
  for (const int axis : {2, 3}) {
    const Index step = symbol(0, axis) ? growth_step(axis) : 1;
    if (step == 1) continue;
    const Index size = trials_[0][0].shape[axis];
    const Index rest = step > 0 ? size % step : 0;
    rules.push_back(concat(axis == 2 ? "a height" : "a width", " that is ",
                           step > 0 ? concat("a multiple of ", step) : concat("like ", size),
                           rest > 0 ? concat(" plus ", rest) : ""));
  }
  return rules.empty() ? ""
                       : concat("The input must have ", join(rules, " and "),
                                ", or the net's branches may not fit.");
}

std::optional<std::string> DynamicAxes::symbol(ValueId value, int axis) const {
  const Graph& graph = net_.graph();
  const Node& producer = graph.producer(value);
  if (graph.padding_of(value) != nullptr && axis == 2) return "";
  const auto size = [&](const std::vector<Value>& trial) { return trial[value].shape[axis]; };
  const bool by_data = std::ranges::any_of(graph.values, &Value::has_dynamic_shape);
  if (by_data && !producer.is_input()) return "";
  if (std::ranges::all_of(trials_,
                          [&](const auto& trial) { return size(trial) == size(trials_[0]); }))
    return std::nullopt;
  const auto is_batch = [&](const std::vector<Value>& trial) {
    return trial[0].shape.rank() > 0 && size(trial) == trial[0].shape[0];
  };
  if (std::ranges::all_of(trials_, is_batch)) return "batch";
  // An output that is as large as the input at these sizes may be rounded at others.
  if (producer.is_input() && axis > 0) return axis == 2 ? "height" : "width";
  return "";
}

}  // namespace caffe
