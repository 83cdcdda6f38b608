#include "backend/cuda/nccl.hpp"

#ifdef CAFFE_USE_NCCL
#include <nccl.h>

#include <exception>

#include "core/error.hpp"

namespace caffe::cuda {
namespace {

void check_nccl(ncclResult_t status, std::string_view doing) {
  if (status != ncclSuccess)
    fail("NCCL failed while ", doing, ": ", ncclGetErrorString(status),
         "; NCCL_DEBUG=WARN tells more, and -avoid_kernels nccl disables it");
}

// All-reduces run on their own stream. They are not captured, so each one splits a step into
// separate CUDA graphs.
class NcclCollective final : public Collective {
 public:
  NcclCollective(Collective& hosts, Device& device, cudaStream_t compute)
      : Collective(hosts.shard, hosts.local), hosts_(hosts), device_(device), compute_(compute) {
    ncclUniqueId id{};
    if (shard.rank == 0) check_nccl(ncclGetUniqueId(&id), "starting");
    hosts.all_gather({id.internal, sizeof id.internal})[0].copy(id.internal, sizeof id.internal);
    device.submit();  // which also makes it the current GPU
    check_nccl(ncclCommInitRank(&communicator_, shard.ranks, id, shard.rank), "joining the ranks");
  }
  // After a failure, the other ranks may never finish the all-reduces that are in flight.
  ~NcclCollective() override {
    (std::uncaught_exceptions() > 0 ? ncclCommAbort : ncclCommDestroy)(communicator_);
  }

  std::string name() const override { return "NCCL"; }
  std::vector<std::string> all_gather(const std::string& bytes) override {
    return hosts_.all_gather(bytes);
  }

  void start_all_reduce(const Tensor& tensor) override {
    follow(stream_.get(), compute_);
    check_nccl(ncclAllReduce(tensor.address, tensor.address, tensor.count(),
                             tensor.element == Element::kFloat64 ? ncclFloat64 : ncclFloat32,
                             ncclSum, communicator_, stream_.get()),
               "running an all-reduce");
  }
  void finish_all_reduces() override { follow(compute_, stream_.get()); }

  void abort() override { hosts_.abort(); }

 private:
  void follow(cudaStream_t follower, cudaStream_t leader) {
    device_.submit();
    check(cudaEventRecord(event_.get(), leader), "running an all-reduce");
    check(cudaStreamWaitEvent(follower, event_.get(), 0), "running an all-reduce");
  }

  Collective& hosts_;
  Device& device_;
  cudaStream_t compute_;
  Stream stream_ = make_stream();
  Event event_ = make_event();
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Collective> join_by_nccl(Collective& hosts, Device& device, cudaStream_t compute) {
  return std::make_unique<NcclCollective>(hosts, device, compute);
}

}  // namespace caffe::cuda

#else

std::unique_ptr<caffe::Collective> caffe::cuda::join_by_nccl(Collective&, Device&, cudaStream_t) {
  return nullptr;
}

#endif
