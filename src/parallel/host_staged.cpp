#include <list>

#include "parallel/ranks.hpp"

namespace caffe {
namespace {

// For GPUs without NCCL: each all-reduce runs on a copy of the tensor in host memory.
class HostStagedCollective final : public Collective {
 public:
  HostStagedCollective(Collective& hosts, Device& device)
      : Collective(hosts.share, hosts.local), hosts_(hosts), device_(device) {}

  std::string name() const override { return hosts_.name() + ", through host memory"; }
  std::vector<std::string> gather(const std::string& bytes) override {
    return hosts_.gather(bytes);
  }

  void start_sum(const Tensor& tensor) override {
    auto& [original, copy] = in_flight_.emplace_back(tensor, tensor.bytes());
    device_.download(tensor.address, copy.data(), copy.size());
    hosts_.start_sum({tensor, copy.data()});
  }
  void attend() override { hosts_.attend(); }
  void finish_sums() override {
    hosts_.finish_sums();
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
  if (!device.asynchronous()) return nullptr;
  if (std::unique_ptr<Collective> own = device.join_ranks(hosts)) return own;
  return std::make_unique<HostStagedCollective>(hosts, device);
}

}  // namespace caffe
