// Data-parallel training: several processes, the ranks, each run the same net on a part of each
// batch.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tensor.hpp"

namespace caffe {

/// One rank's index, and the number of ranks.
struct Shard {
  int rank = 0, ranks = 1;

  /// The index of this rank's item number `round`, in a sequence that is dealt out round-robin.
  Index global_index(Index round) const { return round * ranks + rank; }
};

/// One rank's connection to the others. All ranks must make the same calls in the same order.
class Collective {
 public:
  Collective(Shard among_all, Shard on_its_machine) : shard(among_all), local(on_its_machine) {}
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  /// The name of the transport, such as "MPI", for the log.
  virtual std::string name() const = 0;

  /// Every rank's bytes, in order of rank. It waits for the other hosts, but for no device.
  virtual std::vector<std::string> all_gather(const std::string& bytes) = 0;

  /// Replaces a tensor by its sum over the ranks, the same on each, after the device's work so far.
  /// Other work goes on meanwhile, and must leave the tensor alone until `finish_all_reduces`.
  virtual void start_all_reduce(const Tensor& tensor) = 0;
  /// Lets the all-reduces that are in flight advance.
  virtual void make_progress() {}
  virtual void finish_all_reduces() = 0;
  /// An all-reduce whose result the next operation may use.
  virtual void all_reduce(const Tensor& tensor) {
    start_all_reduce(tensor);
    finish_all_reduces();
  }

  /// Ends all ranks, whatever they are doing. It does not return.
  virtual void abort() = 0;

  const Shard shard, local;
};

// In the functions below, a null collective means that there is only one rank.

inline Shard shard_of(const Collective* ranks) { return ranks != nullptr ? ranks->shard : Shard{}; }

std::vector<std::vector<double>> all_gather_numbers(Collective* ranks,
                                                    const std::vector<double>& own);

double all_reduce_sum(Collective* ranks, double own);
int all_reduce_max(Collective* ranks, int own);

/// Runs `work`, which must not use the collective. If it fails on any rank, all throw a
/// CollectiveError.
void run_collectively(Collective* ranks, const std::function<void()>& work);

}  // namespace caffe
