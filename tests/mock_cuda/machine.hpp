// A mock GPU, on which the real CUDA back end runs where there is none. It computes on the
// host, and throws BrokenContract for what a real GPU would get wrong or merely get away with.
// It is for tests only, and its timings mean nothing.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace mock_cuda {

class BrokenContract : public std::logic_error {
 public:
  explicit BrokenContract(const std::string& what) : std::logic_error("broken contract: " + what) {}
};

constexpr int kDevices = 4;

struct Counts {
  int library_calls = 0;  ///< to cuDNN and cuBLAS, as they execute
  int unrepeatable_calls = 0;
  int kernels = 0;  ///< our own, as they execute
  int timings = 0;
  std::size_t library_bytes = 0;  ///< of x and y in cuDNN's calls
  int launches = 0;  ///< from the host: kernels, library calls and memsets outside graphs
  int captures = 0;
  int graph_launches = 0;
  int waits = 0;
  int allocations = 0;
};

/// The tensor accesses of one launch.
struct Traffic {
  std::string kernel;
  std::size_t bytes_wanted = 0;     ///< by the threads
  std::size_t bytes_requested = 0;  ///< by the warps, in whole sectors
  std::size_t bytes_moved = 0;      ///< with a perfect cache
};

enum class Refusal { kNone, kCapture, kCallInCapture, kInstantiation, kEngine, kWorkspace };
/// What the fastest of the made-up cuDNN engines needs.
constexpr std::size_t kHungryBytes = std::size_t{3} << 20;

struct Controls {
  Counts counts;
  /// Whether kernels are checked for races and bad accesses, which is slow.
  bool checks_kernels = std::getenv("MOCK_CUDA_CHECKS") != nullptr;
  bool rising_order = checks_kernels;  ///< of threads and blocks
  bool counts_sectors = false;         ///< with the checks
  std::vector<Traffic> traffic;
  Refusal refusal = Refusal::kNone;
  int device = 0;
  std::size_t capacity = std::size_t{4} << 30;
  int compute_capability = 90;
  bool has_code = true;  ///< the build has, for that capability
  std::size_t cudnn_cuda_version = CUDART_VERSION;
  bool has_frugal_engine = true;  ///< one that needs no workspace
  bool relu_keeps_nan = true;     ///< the one that cuDNN fuses
  bool lagging = false;           ///< events stay unfinished until the host waits for them
  /// The time that a depthwise kernel seems to take. A library call takes about 1, and the rest
  /// 0.01.
  float depthwise_cost = 0.1F;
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

bool is_on_device(const void* address);
bool is_allocated(const void* address, std::size_t bytes);

/// Keeps so many bits of the fraction, as TF32 (10) and bfloat16 (7) do.
float rounded(float value, int bits);
/// As in NVIDIA's libraries, NVIDIA_TF32_OVERRIDE=0 overrides whatever the program asks for.
int tf32_bits();

bool is_capturing();
/// A call that blocks the host.
void wait_for(cudaStream_t stream);
void forbid_during_capture(const char* what);

}  // namespace mock_cuda
