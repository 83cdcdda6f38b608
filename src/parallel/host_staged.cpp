#include <list>

#include "parallel/ranks.hpp"

namespace caffe {
namespace {

// For GPUs without NCCL: each all-reduce runs on a copy of the tensor in host memory.
class HostStagedCollective final : public Collective {
 public:
  HostStagedCollective(Collective& hosts, Device& device)
      : Collective(hosts.shard, hosts.local), hosts_(hosts), device_(device) {}

  std::string name() const override { return hosts_.name() + ", through host memory"; }
  std::vector<std::string> all_gather(const std::string& bytes) override {
    return hosts_.all_gather(bytes);
  }

  void start_all_reduce(const Tensor& tensor) override {
    auto& [original, copy] = in_flight_.emplace_back(tensor, tensor.bytes());
    device_.download(tensor.address, copy.data(), copy.size());
    hosts_.start_all_reduce({tensor, copy.data()});
  }
  void make_progress() override { hosts_.make_progress(); }
  void finish_all_reduces() override {
    hosts_.finish_all_reduces();
    for (const auto& [original, copy] : in_flight_)
      device_.upload(copy.data(), original.address, copy.size());
    in_flight_.clear();
  }

  void abort() override { hosts_.abort(); }

 private:
  Collective& hosts_;
  Device& device_;
  std::list<std::pair<Tensor, std::vector<std::byte>>> in_flight_;
};

}  // namespace

std::unique_ptr<Collective> for_device(Collective& hosts, Device& device) {
  if (device.has_host_memory()) return nullptr;
  if (std::unique_ptr<Collective> own = device.join_ranks(hosts)) return own;
  return std::make_unique<HostStagedCollective>(hosts, device);
}

}  // namespace caffe
