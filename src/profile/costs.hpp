// What a net costs, worked out without running it.
#pragma once

#include "exec/executor.hpp"
#include "report/document.hpp"

namespace caffe {

/// Counts the forward pass, plus the weight gradient and the input gradient where they are needed.
double multiply_adds_with_gradients(const Graph& graph, const Node& node);

/// Bytes by kind. Gradients are those of the weights, and what the backward pass adds to the
/// activations' memory.
std::map<std::string, double> planned_memory(const Executor& net);
Table memory_table(const std::map<std::string, double>& bytes);

/// What `caffe summary` prints.
Document summarize(const Executor& net);

/// The net in Graphviz's language.
std::string draw(const Graph& graph);

}  // namespace caffe
