#pragma once

#include "core/random.hpp"

namespace caffe {

/// A random number generator that advances, for code that draws one number after another.
class Rng {
 public:
  explicit Rng(Random random) : random_(random) {}

  /// A uniform integer from `low` to `high`, both included.
  int pick(int low, int high) {
    return low + static_cast<int>(random_.below(draws_++, high - low + 1));
  }
  template <class T>
  T choose(const std::vector<T>& choices) {
    return choices[pick(0, static_cast<int>(choices.size()) - 1)];
  }
  std::uint64_t seed() { return random_.bits(draws_++); }

 private:
  Random random_;
  Index draws_ = 0;
};

}  // namespace caffe
