// The CUDA runtime: memory, streams, events and graphs. Work runs at once, and vector clocks tell
// whether a real GPU would have been bound to the same order.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "mock_cuda/machine.hpp"

// For each stream, how much of its work is known to have finished.
using Clock = std::map<const CUstream_st*, long>;
using Work = std::pair<float, std::function<void()>>;

// Work on a branch joins the graph only when the trunk waits for it. So it runs as late as a GPU
// might run it, and a missing wait gives a wrong result.
struct CUgraph_st {
  std::vector<Work> work, branch;
  const CUstream_st* branch_stream = nullptr;
  std::size_t joined = 0;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  Clock clock;
  double time = 0;
  int device = mock_cuda::controls().device;
};
struct CUevent_st : CUstream_st {
  const CUstream_st* captured_on = nullptr;
  std::size_t branch_end = 0;
};

namespace mock_cuda {
namespace {

constexpr std::size_t kAddressSpace = std::size_t{64} << 30;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kLargestPoisoned = std::size_t{2} << 20;

struct Allocation {
  std::size_t bytes;
  const CUstream_st* last_stream = nullptr;
  long last_use = 0;
  int device = controls().device;
};

// A copy from pinned memory that the host cannot yet know to be over.
struct CopyInFlight {
  const CUstream_st* stream;
  long number;
  std::string_view source;
  std::string contents;
};

void merge(Clock& into, const Clock& from) {
  for (const auto& [stream, count] : from) into[stream] = std::max(into[stream], count);
}

struct Machine {
  bool on_device(const void* address) const {
    return address >= base && address < base + kAddressSpace;
  }

  void learn(const Clock& finished) {
    merge(host, finished);
    std::erase_if(copies, [&](const CopyInFlight& copy) {
      if (copy.source != copy.contents)
        throw BrokenContract("pinned memory changed while a copy was reading it");
      return host[copy.stream] >= copy.number;
    });
  }

  Allocation* allocation_of(const void* address, std::size_t bytes) {
    const auto* first = static_cast<const char*>(address);
    auto found = allocations.upper_bound(first);
    if (found == allocations.begin()) return nullptr;
    --found;
    return first + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
  }

  void protect(int access) const {
    if (pkey_set(key, access == PROT_NONE ? PKEY_DISABLE_ACCESS : 0) == 0) return;
    // Long freed stretches are skipped: the kernel would walk their page tables every time.
    constexpr std::ptrdiff_t kLongGap = 8 << 20;
    for (auto next = allocations.begin(); next != allocations.end();) {
      const char* start = next->first;
      const char* end = start;
      for (; next != allocations.end() && next->first - end < kLongGap; ++next)
        end = next->first + next->second.bytes;
      mprotect(base + (start - base), end - start, access);
    }
  }

  void execute(cudaStream_t stream, const std::vector<Work>& steps) {
    if (stream->device != controls().device)
      throw BrokenContract("work for a GPU that is not selected");
    merge(stream->clock, host);
    ++stream->clock[stream];
    running = stream;
    protect(PROT_READ | PROT_WRITE);
    const std::shared_ptr<void> lock_again(nullptr, [this](void*) { protect(PROT_NONE); });
    for (const auto& [cost, work] : steps) {
      stream->time += cost;
      work();
    }
  }

  // Addresses are never reused, so that a dangling one is always caught.
  char* const base = static_cast<char*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  // A protection key locks all of it without a system call. It is -1 on processors that have none.
  const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  std::size_t used = 0, live = 0;
  std::map<const char*, Allocation> allocations;
  std::map<const char*, std::size_t> pinned;
  std::vector<CopyInFlight> copies;
  std::vector<std::unique_ptr<CUstream_st>> streams;
  std::vector<cudaStream_t> spare_streams;
  Clock host;
  cudaStream_t running = nullptr, capturing = nullptr;
  std::unique_ptr<CUgraph_st> captured;
};

Machine& machine() {
  static auto* const instance = new Machine;  // it must outlast the static devices of tests
  return *instance;
}

void wait_for_all() {
  ++controls().counts.waits;
  for (const auto& stream : machine().streams) machine().learn(stream->clock);
}

}  // namespace

Controls& controls() {
  static Controls instance;
  return instance;
}

bool is_on_device(const void* address) { return machine().on_device(address); }
bool is_allocated(const void* address, std::size_t bytes) {
  return machine().allocation_of(address, bytes) != nullptr;
}
bool is_capturing() { return machine().capturing != nullptr; }

float rounded(float value, int bits) {
  const std::uint32_t dropped = (1U << (23 - bits)) - 1;
  if (value != value) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + dropped / 2) & ~dropped);
}

int tf32_bits() {
  const char* setting = std::getenv("NVIDIA_TF32_OVERRIDE");
  return setting != nullptr && std::strcmp(setting, "0") == 0 ? 23 : 10;
}

void forbid_during_capture(const char* what) {
  if (is_capturing()) throw BrokenContract(std::string(what) + " during a capture");
}

void wait_for(cudaStream_t stream) {
  forbid_during_capture("a wait");
  ++controls().counts.waits;
  machine().learn(stream->clock);
}

void enqueue(cudaStream_t stream, float cost, std::function<void()> work) {
  if (stream == nullptr) throw BrokenContract("work on the default stream");
  if (CUgraph_st* graph = machine().captured.get()) {
    if (stream != machine().capturing && stream != graph->branch_stream)
      throw BrokenContract("work that escapes a capture");
    (stream == machine().capturing ? graph->work : graph->branch)
        .emplace_back(cost, std::move(work));
    return;
  }
  ++controls().counts.launches;
  machine().execute(stream, {{cost, std::move(work)}});
}

void touch(const void* address, std::size_t bytes, const char* what) {
  Machine& m = machine();
  if (!m.on_device(address)) throw BrokenContract(std::string("a host pointer as ") + what);
  if (!is_allocated(address, bytes))
    throw BrokenContract(std::string(what) + " lies outside any allocation");
  Allocation& allocation = *m.allocation_of(address, bytes);
  if (allocation.device != m.running->device)
    throw BrokenContract(std::string(what) + " is on another GPU");
  if (m.running->clock[allocation.last_stream] < allocation.last_use) {
    throw BrokenContract(std::string(what) + " is used by two streams with no event between them");
  }
  allocation.last_stream = m.running;
  allocation.last_use = m.running->clock[m.running];
}

void touch_addresses_in(const void* arguments, std::size_t bytes) {
  for (std::size_t offset = 0; offset + sizeof(char*) <= bytes; offset += sizeof(char*)) {
    char* word = nullptr;
    std::memcpy(&word, static_cast<const char*>(arguments) + offset, sizeof word);
    const auto number = reinterpret_cast<std::uintptr_t>(word);
    unsigned char resident = 0;
    const bool mapped =
        number >> 44 != 0 && number >> 48 == 0 && mincore(word - number % kPage, 1, &resident) == 0;
    if (mapped || machine().on_device(word)) touch(word, 0, "a kernel's argument");
  }
}

}  // namespace mock_cuda

using mock_cuda::BrokenContract;
using mock_cuda::controls;
using mock_cuda::forbid_during_capture;
using mock_cuda::machine;
using mock_cuda::Refusal;

const char* cudaGetErrorString(cudaError_t /*status*/) { return "an error of mock CUDA"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaSetDevice(int id) {
  if (id < 0 || id >= mock_cuda::kDevices) return cudaErrorInvalidDevice;
  controls().device = id;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = mock_cuda::kDevices;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*id*/) {
  *properties = {.name = "mock GPU"};
  properties->major = controls().compute_capability / 10;
  properties->minor = controls().compute_capability % 10;
  properties->totalGlobalMem = controls().capacity;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*which*/, int /*id*/) {
  *value = 0;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = controls().capacity;
  *free = *total - machine().live;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  forbid_during_capture("an allocation");
  auto& m = machine();
  const bool refused =
      controls().refusal == Refusal::kWorkspace && bytes == mock_cuda::kHungryBytes;
  if (refused || m.live + bytes > controls().capacity) return cudaErrorMemoryAllocation;
  ++controls().counts.allocations;
  char* start = m.base + m.used;
  m.used += (bytes / mock_cuda::kPage + 1) * mock_cuda::kPage;
  m.live += bytes;
  m.allocations[start] = {bytes};
  mprotect(start, bytes, PROT_READ | PROT_WRITE);
  // NaNs, but not all through a workspace: every page in use makes each change of protection
  // slower.
  std::memset(start, 0xff, bytes < mock_cuda::kLargestPoisoned ? bytes : mock_cuda::kPage);
  pkey_mprotect(start, bytes, m.key < 0 ? PROT_NONE : PROT_READ | PROT_WRITE, m.key);
  *memory = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  forbid_during_capture("freeing memory");
  mock_cuda::wait_for_all();
  const std::size_t bytes = machine().allocations.at(static_cast<char*>(memory)).bytes;
  machine().allocations.erase(static_cast<char*>(memory));
  machine().live -= bytes;
  madvise(memory, bytes, MADV_DONTNEED);
  mprotect(memory, bytes, PROT_NONE);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  forbid_during_capture("an allocation");
  ++controls().counts.allocations;
  *memory = new char[bytes];
  machine().pinned[static_cast<char*>(*memory)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  mock_cuda::wait_for_all();
  machine().pinned.erase(static_cast<char*>(memory));
  delete[] static_cast<char*>(memory);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
  mock_cuda::enqueue(stream, 0, [=] {
    mock_cuda::touch(memory, bytes, "the target of a memset");
    std::memset(memory, value, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  forbid_during_capture("a copy with a host address");
  auto& m = machine();
  const bool upload = kind == cudaMemcpyHostToDevice;
  const auto* host = static_cast<const char*>(upload ? from : to);
  if (m.on_device(host)) throw BrokenContract("a device pointer as the host side of a copy");
  m.execute(stream, {{0, [=] {
                        mock_cuda::touch(upload ? to : from, bytes, "the device side of a copy");
                        std::memcpy(to, from, bytes);
                      }}});
  if (upload && m.pinned.contains(host)) {
    m.learn({});  // checks the copies still in flight
    m.copies.push_back({stream, stream->clock[stream], {host, bytes}, {host, bytes}});
  } else {
    mock_cuda::wait_for(stream);  // as pageable memory makes it
  }
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  auto& m = machine();
  if (m.spare_streams.empty())
    m.spare_streams.push_back(m.streams.emplace_back(std::make_unique<CUstream_st>()).get());
  *stream = m.spare_streams.back();
  m.spare_streams.pop_back();
  **stream = {};
  return cudaSuccess;
}

// Clocks go on naming it. So that they stay short, it serves again if all its work is known to be
// over.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (machine().host[stream] >= stream->clock[stream]) machine().spare_streams.push_back(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  mock_cuda::wait_for(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event->device != stream->device) throw BrokenContract("an event of another GPU");
  const CUgraph_st* graph = machine().captured.get();
  event->captured_on = graph != nullptr ? stream : nullptr;
  if (graph != nullptr) event->branch_end = graph->branch.size();
  static_cast<CUstream_st&>(*event) = *stream;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  CUgraph_st* graph = machine().captured.get();
  if ((graph == nullptr) != (event->captured_on == nullptr))
    throw BrokenContract("a wait across the edge of a capture");
  if (graph == nullptr) {
    mock_cuda::merge(stream->clock, event->clock);
  } else if (stream != machine().capturing) {
    graph->branch_stream = stream;
  } else {
    while (graph->joined < event->branch_end) graph->work.push_back(graph->branch[graph->joined++]);
  }
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) { return cudaStreamSynchronize(event); }

cudaError_t cudaEventQuery(cudaEvent_t event) {
  forbid_during_capture("a query");
  for (const auto& [stream, count] : event->clock) {
    if (controls().lagging && machine().host[stream] < count) return cudaErrorNotReady;
  }
  machine().learn(event->clock);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  ++controls().counts.timings;
  *milliseconds = static_cast<float>(end->time - start->time);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  forbid_during_capture("a capture");
  ++controls().counts.captures;
  machine().capturing = stream;
  machine().captured = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  machine().capturing = nullptr;
  std::unique_ptr<CUgraph_st> captured = std::move(machine().captured);
  *graph = nullptr;
  if (controls().refusal == Refusal::kCapture) return cudaErrorStreamCaptureInvalidated;
  if (captured->joined < captured->branch.size()) return cudaErrorStreamCaptureUnjoined;
  *graph = captured.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  if (controls().refusal == Refusal::kInstantiation) return cudaErrorNotSupported;
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

// As on a GPU, the work has the by-value arguments of the capture, however stale.
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++controls().counts.graph_launches;
  machine().execute(stream, executable->work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
