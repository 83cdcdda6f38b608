#include "backend/cuda/queue.hpp"

#include <nvtx3/nvToolsExt.h>

#include <utility>

#include "core/lru_cache.hpp"

namespace caffe::cuda {
namespace {

constexpr std::size_t kMinOpsToCapture = 8;  // below this, launching a graph saves nothing
constexpr std::size_t kMaxGraphs = 512;      // all-reduces split a step into many graphs
constexpr Index kArgumentAlignment = 16;

}  // namespace

Queue::Queue() : graphs_(std::make_unique<Graphs>(kMaxGraphs)) {}
Queue::~Queue() = default;

void Queue::push_bytes(Issue issue, void* owner, const void* op, std::size_t size) {
  const std::size_t offset = arguments_.size();
  arguments_.resize(offset + round_up(static_cast<Index>(size), kArgumentAlignment));
  std::memcpy(&arguments_[offset], op, size);
  entries_.push_back({issue, owner, offset});
  signature_.push_back(reinterpret_cast<Index>(issue));
  signature_.push_back(static_cast<Index>(offset));
}

const void* Queue::stage(const void* bytes, std::size_t size) {
  const TransferRing::Slot& slot = batches_.fill(bytes, size);
  check(cudaMemcpyAsync(slot.device.get(), slot.host.get(), size, cudaMemcpyHostToDevice,
                        copy_stream_.get()),
        "sending a batch");
  check(cudaEventRecord(slot.copied.get(), copy_stream_.get()), "sending a batch");
  return slot.device.get();
}

void Queue::issue_all(const std::byte* table) {
  for (const Entry& entry : entries_)
    entry.issue(entry.owner, &arguments_[entry.offset], table + entry.offset);
}

Queue::Executable Queue::capture(const std::byte* table) {
  using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
  // Thread-local, so that other threads of the program may go on using CUDA.
  check(cudaStreamBeginCapture(context_.stream(), cudaStreamCaptureModeThreadLocal),
        "capturing a step");
  cudaGraph_t captured = nullptr;
  try {
    issue_all(table);
  } catch (...) {
    cudaStreamEndCapture(context_.stream(), &captured);
    const Graph discarded(captured);
    throw;
  }
  check(cudaStreamEndCapture(context_.stream(), &captured), "capturing a step");
  const Graph graph(captured);
  return make<Executable>("preparing a graph", cudaGraphInstantiateWithFlags, graph.get(), 0ULL);
}

void Queue::drop_stale_graphs() {
  if (std::exchange(generation_, context_.generation()) != context_.generation()) graphs_->clear();
}

void Queue::run(const std::byte* table) {
  if (entries_.size() < kMinOpsToCapture) return issue_all(table);
  drop_stale_graphs();
  bool first_time = false;
  Executable& graph = graphs_->get_or_create(signature_, [&] {
    first_time = true;
    issue_all(table);  // this searches for algorithms and allocates, which a capture must not do
    drop_stale_graphs();
    return Executable();
  });
  if (first_time) return;
  if (!graph) graph = capture(table);
  nvtxRangePushA("step");
  const cudaError_t status = cudaGraphLaunch(graph.get(), context_.stream());
  nvtxRangePop();
  check(status, "launching a step");
}

void Queue::flush() {
  if (entries_.empty()) return;
  const auto clear = [this] {
    entries_.clear();
    arguments_.clear();
    signature_.clear();
  };
  try {
    void* table = context_.scratch(Context::kArguments, arguments_.capacity());
    const TransferRing::Slot& slot = tables_.fill(arguments_.data(), arguments_.size());
    check(cudaMemcpyAsync(table, slot.host.get(), arguments_.size(), cudaMemcpyHostToDevice,
                          context_.stream()),
          "sending arguments");
    tables_.release(context_.stream());
    batches_.await_copies(context_.stream());
    run(static_cast<const std::byte*>(table));
    batches_.release(context_.stream());
  } catch (...) {
    clear();  // some of it has run, and must not run again
    throw;
  }
  clear();
}

}  // namespace caffe::cuda
