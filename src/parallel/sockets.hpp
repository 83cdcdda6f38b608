#pragma once

#include "core/collective.hpp"

namespace caffe {

/// The collective for ranks on one machine, each with a socket to rank 0. A rank whose peer has
/// died waits for the supervising process to kill it.
class SocketCollective final : public Collective {
 public:
  /// Rank 0 has a socket for each of the others, in order; they have one each.
  SocketCollective(Shard own, std::vector<int> sockets)
      : Collective(own, own), sockets_(std::move(sockets)) {}

  std::string name() const override { return "sockets"; }
  std::vector<std::string> all_gather(const std::string& bytes) override;
  void start_all_reduce(const Tensor& tensor) override;
  void finish_all_reduces() override {}
  void abort() override;

 private:
  std::vector<int> sockets_;
};

}  // namespace caffe
