#include "core/collective.hpp"

#include <algorithm>

#include "core/all_gather.hpp"
#include "core/error.hpp"

namespace caffe {

std::vector<std::vector<double>> all_gather_numbers(Collective* ranks,
                                                    const std::vector<double>& own) {
  return all_gather_by_rank(ranks, own);
}

double all_reduce_sum(Collective* ranks, double own) {
  double total = 0;
  for (const std::vector<double>& numbers : all_gather_numbers(ranks, {own})) total += numbers[0];
  return total;
}

int all_reduce_max(Collective* ranks, int own) {
  return static_cast<int>(
      std::ranges::max(all_gather_numbers(ranks, {static_cast<double>(own)}))[0]);
}

void run_collectively(Collective* ranks, const std::function<void()>& work) {
  if (ranks == nullptr) return work();
  constexpr char kDivergence = 'D';
  constexpr char kOther = 'E';
  std::string failure;
  try {
    work();
  } catch (const Error& error) {
    const bool diverged = dynamic_cast<const Divergence*>(&error) != nullptr;
    failure = concat(diverged ? kDivergence : kOther, error.what());
  }
  const std::vector<std::string> failures = ranks->all_gather(failure);
  for (std::size_t rank = 0; rank < failures.size(); ++rank) {
    if (failures[rank].empty()) continue;
    const std::string message = concat("rank ", rank, ": ", failures[rank].substr(1));
    if (failures[rank][0] == kDivergence) throw Divergence(message);
    throw CollectiveError(message);
  }
}

}  // namespace caffe
