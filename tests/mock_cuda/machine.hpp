// A mock GPU, on which the real CUDA back end runs where there is none. It computes on the
// host, and throws BrokenContract for what a real GPU would get wrong or merely get away with.
// It is for tests only, and its timings mean nothing.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <stdexcept>
#include <string>

namespace mock_cuda {

class BrokenContract : public std::logic_error {
 public:
  explicit BrokenContract(const std::string& what) : std::logic_error("broken contract: " + what) {}
};

/// A process uses one at a time.
constexpr int kDevices = 4;

struct Counts {
  int library_calls = 0;  ///< to cuDNN and cuBLAS, as they execute
  int unrepeatable_calls = 0;
  int searches = 0;
  int launches = 0;  ///< from the host: kernels, library calls and memsets outside graphs
  int graph_launches = 0;
  int waits = 0;
  int allocations = 0;
};

struct Controls {
  Counts counts;
  int device = 0;
  std::size_t capacity = std::size_t{4} << 30;
  int compute_capability = 9;
  bool has_frugal_algorithm = true;  ///< one that needs no workspace
  bool lagging = false;              ///< events stay unfinished until the host waits for them
  /// The time that a kernel with windows seems to take. A library call takes 1, and the rest 0.01.
  float direct_kernel_cost = 0.1F;
};

Controls& controls();

/// Runs `work` in stream order, or records it if the stream is being captured. Only inside it can
/// device memory be touched: anywhere else that is a segmentation fault.
void enqueue(cudaStream_t stream, float cost, std::function<void()> work);

/// From inside work: declares a use of device memory, which must lie within one allocation, and
/// must be ordered after any use by another stream.
void touch(const void* address, std::size_t bytes, const char* what);
/// The same for each word of a kernel's arguments that is an address.
void touch_addresses_in(const void* arguments, std::size_t bytes);

/// A call that blocks the host.
void wait_for(cudaStream_t stream);
void forbid_during_capture(const char* what);

}  // namespace mock_cuda
