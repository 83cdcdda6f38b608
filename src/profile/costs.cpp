#include "profile/costs.hpp"

#include <set>

#include "graph/parameters.hpp"
#include "report/diagram.hpp"

namespace caffe {
namespace {

double forward_multiply_adds(const Graph& graph, const Node& node) {
  return node.layer->multiply_adds(graph.shapes(node.bottoms));
}

std::string grouped(double count) { return count > 0 ? with_commas(count) : ""; }

const char* colour_of(const Node& node) {
  if (node.bottoms.empty()) return "#d9ead3";
  if (category_of(node.spec) == Category::kLoss) return "#f4cccc";
  return node.params.empty() ? "#eeeeee" : "#cfe2f3";
}

}  // namespace

double multiply_adds_with_gradients(const Graph& graph, const Node& node) {
  const bool to_weights = !node.learns.empty() && node.learns[0];
  const bool to_bottom = !node.propagates.empty() && node.propagates[0];
  return forward_multiply_adds(graph, node) * (1 + (to_weights ? 1 : 0) + (to_bottom ? 1 : 0));
}

std::map<std::string, double> planned_memory(const Executor& net) {
  const Plan& plan = net.plan();
  std::size_t weights = 0;
  std::size_t activations = plan.recomputed_steps > 0 ? plan.arena_bytes : plan.forward_bytes;
  std::size_t gradients =
      plan.steps.size() > plan.backward_begin ? plan.arena_bytes - activations : 0;
  if (gradients == 0) activations = plan.arena_bytes;
  for (const Slot& slot : plan.slots)
    activations += slot.home == Slot::Home::kInput ? slot.type.bytes() : 0;
  for (const ParameterPointer& parameter : distinct_parameters(net.graph()))
    weights += parameter->values().bytes();
  std::set<const Parameter*> learned;
  for (const Node& node : net.graph().nodes) {
    for (std::size_t i = 0; i < node.params.size(); ++i) {
      if (node.learns[i] && learned.insert(node.params[i].get()).second)
        gradients += node.params[i]->values().bytes();
    }
  }
  return {{"weights", weights}, {"activations", activations}, {"gradients", gradients}};
}

Table memory_table(const std::map<std::string, double>& bytes) {
  Table table{{"kind", ">size"}};
  for (const char* kind :
       {"weights", "activations", "gradients", "solver history", "workspace", "whole process"}) {
    if (const auto found = bytes.find(kind); found != bytes.end())
      table.rows.push_back({{kind, format_bytes(static_cast<std::size_t>(found->second))}});
  }
  return table;
}

Document summarize(const Executor& net) {
  const Graph& graph = net.plan().unoptimized;
  Table table{{"layer", "type", "output", ">parameters", ">multiply-adds"}};
  std::set<const Parameter*> counted;
  double all_parameters = 0;
  double all_products = 0;
  for (const Node& node : graph.nodes) {
    double parameters = 0;
    for (const ParameterPointer& p : node.params)
      parameters += counted.insert(p.get()).second ? static_cast<double>(p->values().count()) : 0;
    const double products = forward_multiply_adds(graph, node);
    table.rows.push_back({{node.spec.name, node.spec.type, join(graph.shapes(node.tops), ", "),
                           grouped(parameters), grouped(products)}});
    all_parameters += parameters;
    all_products += products;
  }
  table.rows.push_back({{"(total)", "", "", grouped(all_parameters), grouped(all_products)}});
  return {graph.name.empty() ? graph.location.file : graph.name,
          {table, Heading{"Planned memory"}, memory_table(planned_memory(net))}};
}

std::string draw(const Graph& graph) {
  Diagram diagram;
  for (const Node& node : graph.nodes) {
    std::vector<std::string> lines{node.spec.name, node.spec.type};
    if (!node.param_shapes.empty()) lines[1] += concat(" ", node.param_shapes[0]);
    diagram.boxes.push_back({lines, colour_of(node)});
    for (const ValueId id : node.bottoms) {
      const Value& value = graph.values[id];
      diagram.arrows.push_back(
          {value.producer, node.index, {concat(" ", value.name), concat(" ", value.shape)}});
    }
  }
  return render_dot(diagram);
}

}  // namespace caffe
