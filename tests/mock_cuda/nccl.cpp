// NCCL's all-reduce, between processes, through a file that all of them map.
#ifdef CAFFE_USE_NCCL
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <thread>

#include "mock_cuda/machine.hpp"

using mock_cuda::BrokenContract;

namespace {

constexpr std::size_t kPiece = 1 << 16;

struct Offer {
  std::size_t what;  // must differ between ranks as they join, and agree after that
  std::array<double, kPiece> values;
};

struct Meeting {
  std::atomic<long> arrivals;
  std::array<Offer, mock_cuda::kDevices> offers;
};

}  // namespace

struct ncclComm {
  void meet() {
    expected_arrivals += ranks;
    ++meeting->arrivals;
    while (meeting->arrivals < expected_arrivals)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }

  long offers_like(std::size_t own) {
    meeting->offers[rank].what = own;
    meet();
    const long count = std::count_if(meeting->offers.begin(), meeting->offers.begin() + ranks,
                                     [&](const Offer& offer) { return offer.what == own; });
    meet();
    return count;
  }

  template <class T>
  void sum(const T* from, T* to, std::size_t count) {
    mock_cuda::touch(from, count * sizeof(T), "what NCCL sums");
    mock_cuda::touch(to, count * sizeof(T), "NCCL's result");
    if (offers_like(count * 16 + sizeof(T)) != ranks)
      throw BrokenContract("the ranks sum different things");
    for (std::size_t first = 0; first < count; first += kPiece) {
      const std::size_t length = std::min(kPiece, count - first);
      std::copy_n(from + first, length, meeting->offers[rank].values.begin());
      meet();
      std::fill_n(to + first, length, 0);
      for (int other = 0; other < ranks; ++other) {
        for (std::size_t i = 0; i < length; ++i)
          to[first + i] += static_cast<T>(meeting->offers[other].values[i]);
      }
      meet();
    }
  }

  Meeting* meeting;
  int rank, ranks;
  long expected_arrivals = 0;
};

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an error of mock CUDA"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  (std::filesystem::temp_directory_path() / "nccl_XXXXXX")
      .string()
      .copy(id->internal, sizeof id->internal - 1);
  const int file = mkstemp(id->internal);
  const bool made = file >= 0 && ftruncate(file, sizeof(Meeting)) == 0;
  close(file);
  return made ? ncclSuccess : ncclSystemError;
}

// NOLINTNEXTLINE(readability-identifier-naming): as in nccl.h
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  const int file = open(commId.internal, O_RDWR);
  void* memory = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return ncclSystemError;
  *comm = new ncclComm{static_cast<Meeting*>(memory), rank, nranks};
  const bool has_own_gpu = (*comm)->offers_like(mock_cuda::controls().device) == 1;
  unlink(commId.internal);
  return has_own_gpu ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  munmap(comm->meeting, sizeof(Meeting));
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) { return ncclCommDestroy(comm); }

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, std::size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  mock_cuda::forbid_during_capture("a sum over the ranks");
  if (op != ncclSum) return ncclInvalidArgument;
  mock_cuda::enqueue(stream, 1, [=] {
    if (datatype == ncclFloat64)
      return comm->sum(static_cast<const double*>(sendbuff), static_cast<double*>(recvbuff), count);
    comm->sum(static_cast<const float*>(sendbuff), static_cast<float*>(recvbuff), count);
  });
  return ncclSuccess;
}
#endif
