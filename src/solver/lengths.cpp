#include "solver/lengths.hpp"

#include <cmath>

#include "solver/coverage.hpp"

namespace caffe {
namespace {

std::string_view in_epochs(std::string_view field) {
  const auto* pair =
      std::ranges::find(Lengths::kFields, field, [](const auto& p) { return p.first; });
  return pair != Lengths::kFields.end() ? pair->second : "";
}

}  // namespace

Lengths::Lengths(Settings solver, const Executor& train_net) : solver_(std::move(solver)) {
  const Graph& graph = train_net.graph();
  const auto source = std::ranges::find_if(graph.nodes, samples_of);
  if (source != graph.nodes.end()) {
    epoch_ = divide_up(samples_of(*source), graph.values[source->tops[0]].shape[0] *
                                                shard_of(train_net.ranks()).ranks *
                                                solver_.at_least("iter_size", 1));
    return;
  }
  for (const auto& [field, epochs] : kFields) {
    if (std::ranges::count(solver_.used_fields(), epochs) > 0)
      solver_.location(epochs).fail(
          "no layer of the train net knows how many samples an epoch has; ", "give ", field,
          " in place of ", epochs);
  }
}

bool Lengths::is_in_epochs(std::string_view field) const {
  const std::string_view epochs = in_epochs(field);
  if (epochs.empty() || !solver_.has(epochs)) return false;
  if (solver_.has(field))
    solver_.location(epochs).fail("give ", field, " or ", epochs, ", but not both");
  return true;
}

Index Lengths::iterations(std::string_view field, float epochs) const {
  const double count = std::round(double{epochs} * static_cast<double>(epoch_.value_or(1)));
  if (!(epochs > 0) || count > INT32_MAX) {
    solver_.location(in_epochs(field))
        .fail(in_epochs(field), " is ", epochs, "; it must be above 0, and under 2^31 iterations");
  }
  return max<Index>(static_cast<Index>(count), 1);
}

Index Lengths::at_least(std::string_view field, Index minimum) const {
  return is_in_epochs(field) ? iterations(field, solver_.number(in_epochs(field)))
                             : solver_.at_least(field, minimum);
}

std::vector<Index> Lengths::list(std::string_view field) const {
  if (!is_in_epochs(field)) return solver_.integers(field);
  std::vector<Index> lengths;
  for (const float epochs : solver_.numbers(in_epochs(field)))
    lengths.push_back(iterations(field, epochs));
  return lengths;
}

}  // namespace caffe
