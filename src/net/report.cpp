#include "net/report.hpp"

#include <glog/logging.h>

#include "net/parameters.hpp"
#include "net/review.hpp"

namespace caffe {

void introduce(std::string_view role, const Executor& net) {
  const Graph& graph = net.graph();
  review_labels(graph);
  Index weights = 0;
  for (const ParameterPointer& parameter : distinct_parameters(graph))
    weights += parameter->values.count();
  LOG(INFO) << role << " " << graph.place.file << ": " << graph.nodes.size() << " layers, "
            << weights << " parameters, input " << graph.values[0].shape << ", "
            << format_bytes(net.activation_bytes()) << " of activations"
            << (net.plan().repeated_steps > 0
                    ? concat(" (by repeating ", net.plan().repeated_steps, " of the ",
                             net.plan().state_begin, " forward steps)")
                    : "")
            << ", on " << net.device().name();
}

}  // namespace caffe
