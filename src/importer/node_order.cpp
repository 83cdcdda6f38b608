#include "importer/node_order.hpp"

#include <set>
#include <unordered_map>

#include "core/error.hpp"

namespace caffe::importer {
namespace {

// A branch reads the tensors around it without listing them.
void gather_reads(const OnnxNode& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& [name, attribute] : node.attributes) {
    const auto* branch = std::get_if<std::shared_ptr<const OnnxGraph>>(&attribute);
    if (branch == nullptr) continue;
    for (const OnnxNode& inner : (*branch)->nodes) gather_reads(inner, names);
    for (const Declaration& output : (*branch)->outputs) names.push_back(output.name);
  }
}

using Nodes = std::set<const OnnxNode*>;  // in the file's order

class Makers {
 public:
  explicit Makers(const OnnxGraph& graph) {
    for (const Declaration& input : graph.inputs) add(input.name, nullptr);
    for (const auto& [name, values] : graph.initializers) add(name, nullptr);
    for (const OnnxNode& node : graph.nodes) {
      for (const std::string& output : node.outputs) {
        if (!output.empty()) add(output, &node);
      }
    }
  }

  Nodes of(const std::vector<std::string>& names) const {
    Nodes nodes;
    for (const std::string& name : names) {
      if (const auto found = makers_.find(name); found != makers_.end())
        nodes.insert(found->second);
    }
    nodes.erase(nullptr);
    return nodes;
  }

 private:
  void add(const std::string& name, const OnnxNode* node) {
    if (!makers_.emplace(name, node).second) fail("two tensors are named ", quote(name));
  }

  std::unordered_map<std::string, const OnnxNode*> makers_;
};

}  // namespace

std::vector<const OnnxNode*> needed_nodes(const OnnxGraph& graph,
                                          const std::vector<std::string>& outputs) {
  const Makers makers(graph);
  std::map<const OnnxNode*, std::size_t> waiting;  // how many others each needed node waits for
  std::map<const OnnxNode*, Nodes> readers;
  Nodes ready;
  for (Nodes open = makers.of(outputs); !open.empty();) {
    const OnnxNode* node = open.extract(open.begin()).value();
    if (waiting.contains(node)) continue;
    std::vector<std::string> names;
    gather_reads(*node, names);
    Nodes sources = makers.of(names);
    waiting[node] = sources.size();
    if (sources.empty()) ready.insert(node);
    for (const OnnxNode* source : sources) readers[source].insert(node);
    open.merge(sources);
  }

  std::vector<const OnnxNode*> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const OnnxNode* reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.insert(reader);
    }
  }
  for (const auto& [node, count] : waiting) {
    if (count > 0) fail(node->describe(), " depends on a cycle in the graph");
  }
  return order;
}

}  // namespace caffe::importer
