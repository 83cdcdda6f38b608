#include "exec/log_summary.hpp"

#include <glog/logging.h>

#include "graph/parameters.hpp"

namespace caffe {

void log_summary(std::string_view role, const Executor& net) {
  const Graph& graph = net.graph();

  Index weights = 0;
  for (const ParameterPointer& parameter : distinct_parameters(graph))
    weights += parameter->values().count();
  LOG(INFO) << role << " " << graph.location.file << ": " << graph.nodes.size() << " layers, "
            << weights << " parameters, input " << graph.values[0].shape << ", "
            << format_bytes(net.activation_bytes()) << " of activations"
            << (net.plan().recomputed_steps > 0
                    ? concat(" (by recomputing ", net.plan().recomputed_steps, " of the ",
                             net.plan().statistics_begin, " forward steps)")
                    : "")
            << ", on " << net.device().name();
}

}  // namespace caffe
