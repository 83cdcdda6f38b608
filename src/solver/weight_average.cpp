#include "solver/weight_average.hpp"

#include "graph/parameters.hpp"

namespace caffe {

float WeightAverage::read_decay(const Settings& solver) {
  const float decay = solver.within("ema_decay", 0, 1);
  if (decay == 1) solver.location("ema_decay").fail("ema_decay is 1; it must be below 1");
  return decay;
}

WeightAverage::WeightAverage(const Executor& net, float decay)
    : device_(net.device()), fault_(net.fault()), decay_(decay) {
  for (const ParameterPointer& parameter : distinct_parameters(net.graph())) {
    const Tensor& values = parameter->values();
    const OwnedTensor average(device_, values.shape);
    write(device_, read(device_, values).values, average);
    averages_.emplace_back(parameter, average);
  }
}

// It is made on first use, since hooks may change the parameters until then.
const ops::ChunkTable& WeightAverage::table() {
  if (chunks_.memory) return chunks_.table;
  std::vector<ops::ParameterChunk> wholes;
  wholes.reserve(averages_.size());
  for (const auto& [parameter, average] : averages_) {
    wholes.push_back({.count = average.count(),
                      .weights = parameter->values().data(),
                      .history = average.data(),
                      .keeps_zeros = parameter->keeps_zeros});
  }
  chunks_ = Chunks(device_, wholes);
  return chunks_.table;
}

// The decay starts low, so that the first weights are soon forgotten.
void WeightAverage::update(Index iteration) {
  const auto t = static_cast<double>(iteration);
  const auto decay = min<double>(decay_, (1 + t) / (10 + t));
  device_.run(ops::AverageWeights{table(), static_cast<float>(1 - decay), fault_});
}

void WeightAverage::swap() {
  for (const auto& [parameter, average] : averages_) parameter->mark_changed();
  device_.run(ops::SwapWithAverage{table()});
}

std::vector<Array> read_raw_weights(const Executor& net) {
  std::vector<Array> weights;
  for (const ParameterPointer& parameter : distinct_parameters(net.graph()))
    weights.push_back(read(net.device(), parameter->values()));
  return weights;
}

void write_raw_weights(const Executor& net, const std::vector<Array>& weights) {
  const std::vector<ParameterPointer> parameters = distinct_parameters(net.graph());
  const auto fit = [](const Array& array, const ParameterPointer& parameter) {
    return array.shape.count() == parameter->values().count();
  };
  if (!std::ranges::equal(weights, parameters, fit))
    fail("the weights that it holds beside their average are from another net");
  for (std::size_t i = 0; i < weights.size(); ++i)
    write(net.device(), weights[i].values, parameters[i]->mutable_values());
}

}  // namespace caffe
