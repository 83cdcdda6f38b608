#pragma once

#include <unordered_map>

#include "graph/graph.hpp"

namespace caffe {

/// Gives layers their parameters as a net is built: new ones, ones shared through `param { name }`,
/// or those of another net's layer of the same name.
class ParameterTable {
 public:
  explicit ParameterTable(const Graph* other_net);

  void attach(Node& node, Shapes bottoms, Random random);

 private:
  struct Named {
    ParameterPointer parameter;
    SourceLocation owner;
    std::optional<float> lr_mult, decay_mult;  ///< as set by any layer that shares it
  };

  ParameterPointer obtain(const ParameterSpec& spec, const Settings& block, Random random);
  bool take_from_other_net(Node& node) const;

  bool has_other_net_;
  std::unordered_map<std::string, const Node*> other_layers_;
  std::unordered_map<std::string, int> lines_;  // the line of each layer with weights
  std::unordered_map<std::string, Named> named_;
};

/// Allocates and initializes the parameters, which have only shapes until then, and allocates the
/// gradients that are needed.
void allocate_parameters(const Graph& graph, Device& device);

struct CopiedParameter {
  ParameterPointer original, copy;
};

/// Replaces the parameters that came from another net by new ones of the same shapes.
std::vector<CopiedParameter> copy_shared_parameters(Graph& graph);

/// Makes each layer share the values of the layer of the same name in `owner`. If any shapes
/// differ, it fails and nothing is shared.
void share_values(const Graph& graph, const Graph& owner);

void clear_gradients(const Graph& graph, Device& device);

/// Each parameter once, in the order of first use: the order of a solver state's history.
std::vector<ParameterPointer> distinct_parameters(const Graph& graph);

}  // namespace caffe
