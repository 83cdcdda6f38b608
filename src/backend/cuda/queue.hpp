// Work for the GPU is gathered, and issued a whole step at a time.
//
// A CUDA graph freezes everything that is passed by value, yet learning rates, random keys and
// batch addresses change with every step. So our kernels read their operation from a table in
// device memory, which is sent afresh each time. What a graph does freeze (kernels, grid sizes, the
// arguments of library calls) makes up a signature. The first time that a signature occurs, its
// work is issued call by call; the second time it is captured; after that it is replayed. A graph
// can therefore never be stale, and no layer needs to know that graphs exist.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <vector>

#include "backend/cuda/transfers.hpp"

namespace caffe {
template <class Key, class Value>
class LruCache;
}  // namespace caffe

namespace caffe::cuda {

class Queue {
 public:
  /// Issues one operation. It gets the operation twice: in host memory and in the device's table.
  using Issue = void (*)(void* owner, const void* on_host, const void* on_device);

  Queue();
  ~Queue();

  Context& context() { return context_; }
  const Context& context() const { return context_; }

  /// `frozen` lists whatever `issue` takes from the host's copy.
  template <class Op>
  void push(Issue issue, void* owner, const Op& op, std::initializer_list<Index> frozen) {
    static_assert(std::is_trivially_copyable_v<Op>);
    push_bytes(issue, owner, &op, sizeof op);
    freeze(frozen.begin(), frozen.size());
  }
  /// Adds to what the last operation freezes.
  void freeze(const Index* values, std::size_t count) {
    signature_.insert(signature_.end(), values, values + count);
  }

  /// Starts a copy on a stream of its own, and returns where the queued work will find the bytes.
  const void* stage(const void* bytes, std::size_t size);

  /// Issues what has been gathered. It does not wait for the device.
  void flush();

 private:
  struct Entry {
    Issue issue;
    void* owner;
    std::size_t offset;
  };
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  /// The graphs by signature. A graph is null if its signature has occurred only once.
  using Graphs = LruCache<std::vector<Index>, Executable>;

  void push_bytes(Issue issue, void* owner, const void* op, std::size_t size);
  void drop_stale_graphs();
  void run(const std::byte* table);
  void issue_all(const std::byte* table);
  Executable capture(const std::byte* table);

  Context context_;
  Stream copy_stream_ = make_stream();
  TransferRing batches_{true}, tables_{false};

  std::vector<Entry> entries_;
  std::vector<std::byte> arguments_;
  std::vector<Index> signature_;
  std::unique_ptr<Graphs> graphs_;
  int generation_ = 0;
};

/// An address, as a part of a signature.
inline Index frozen_address(const void* address) { return reinterpret_cast<Index>(address); }

}  // namespace caffe::cuda
