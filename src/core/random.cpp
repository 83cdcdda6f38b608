#include "core/random.hpp"

#include <numeric>
#include <random>

namespace caffe {

Random Random::derive(std::string_view purpose) const {
  Random result = derive(Index{-2});  // no counter derives this sequence
  for (const unsigned char letter : purpose) result = result.derive(Index{letter});
  return result;
}

// Not std::shuffle, whose result differs between standard libraries.
std::vector<Index> Random::permutation(Index count) const {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[below(i, i + 1)]);
  return order;
}

std::uint64_t draw_seed() { return std::random_device()(); }

}  // namespace caffe
