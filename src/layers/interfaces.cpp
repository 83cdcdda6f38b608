#include "layers/interfaces.hpp"

namespace caffe {

LinearShape::Ends LinearShape::ends(Index weight) const {
  const Index outer = weight / weights.count(1, weights.rank());
  const Index inner = weight / weights.count(2, weights.rank()) % weights[1];
  if (is_flattened) {
    const Index per_channel = weights[inputs_first ? 0 : 1] / inputs;
    return inputs_first ? Ends{outer / per_channel, inner} : Ends{inner / per_channel, outer};
  }
  // The second axis counts within a group.
  const Index groups = (inputs_first ? outputs : inputs) / weights[1];
  const Index partner = outer / (weights[0] / groups) * weights[1] + inner;
  return inputs_first ? Ends{outer, partner} : Ends{partner, outer};
}

}  // namespace caffe
