#pragma once

#include "exec/executor.hpp"
#include "solver/chunks.hpp"

namespace caffe {

/// An exponential moving average (EMA) of a net's weights and running statistics.
class WeightAverage {
 public:
  /// 0 if the solver asks for none.
  static float read_decay(const Settings& solver);

  /// It starts from the net's present weights.
  WeightAverage(const Executor& net, float decay);

  /// Call it after that iteration's update.
  void update(Index iteration);
  /// Exchanges the net's weights with their average.
  void swap();

 private:
  const ops::ChunkTable& table();

  Device& device_;
  const Fault* fault_;
  float decay_;
  std::vector<std::pair<ParameterPointer, OwnedTensor>> averages_;
  Chunks chunks_;
};

/// The values of each distinct parameter.
std::vector<Array> read_raw_weights(const Executor& net);
void write_raw_weights(const Executor& net, const std::vector<Array>& weights);

}  // namespace caffe
