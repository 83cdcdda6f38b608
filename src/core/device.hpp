#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <typeindex>
#include <unordered_map>

#include "core/collective.hpp"
#include "core/tensor.hpp"
#include "core/tracer.hpp"

namespace caffe {

/// Device memory, released with its last owner.
using Buffer = std::shared_ptr<void>;

/// Fixed loops that measure the machine itself: its peak speed, and its speed at work like a net's.
enum class Microbenchmark { kPeak, kReferenceLoop };

/// Memory and a queue of kernels. Work runs in the order given; only `upload`, `download` and
/// `take_intervals` wait for it.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// For the log: "CPU (AVX2, 8 threads)".
  virtual std::string name() const = 0;

  /// Uninitialized memory. Throws Error, with the size, if there is not enough.
  virtual Buffer allocate(std::size_t bytes) = 0;
  /// The maximum number of bytes that a net may still allocate.
  virtual std::size_t free_bytes() const { return memory_limit_; }
  void limit_memory(std::size_t bytes) { memory_limit_ = bytes; }
  virtual void zero(void* memory, std::size_t bytes) = 0;
  virtual void upload(const void* host, void* memory, std::size_t bytes) = 0;
  virtual void download(const void* memory, void* host, std::size_t bytes) = 0;
  /// Copies bytes to the device without waiting. The result is valid only for the next operation,
  /// and `host` must stay valid until that operation has been given to `run`.
  virtual const void* stage(const void* host, std::size_t bytes) = 0;

  /// The number of the GPU; nothing for the CPU.
  virtual std::optional<int> gpu() const { return std::nullopt; }
  /// Whether the host can use the addresses that `allocate` returns.
  bool has_host_memory() const { return !gpu(); }
  bool shares_memory_with(const Device& other) const { return gpu() == other.gpu(); }

  /// Whether work may still be running when `run` returns, so that reading a result has to wait.
  virtual bool asynchronous() const { return false; }
  /// Starts the work given so far. Call it at the same points of each step, because a GPU captures
  /// the work between two calls as a CUDA graph and replays it.
  virtual void submit() {}

  /// Records the time at which the work given so far ends. `next` names the work that follows,
  /// for external profilers.
  virtual void mark_time(std::string_view next) = 0;
  /// Returns the milliseconds from each mark to the next, and clears the marks.
  virtual std::vector<double> take_intervals() = 0;

  /// Returns the speed in GFLOP/s, or nothing if the device has no microbenchmarks.
  virtual std::optional<double> run_microbenchmark(Microbenchmark /*which*/) {
    return std::nullopt;
  }
  /// The hardware, its libraries and its settings, for a timing file.
  virtual std::map<std::string, std::string> facts() const = 0;
  /// The scratch memory that kernels have allocated so far.
  virtual std::size_t workspace_bytes() const = 0;

  void set_tracer(Tracer* tracer) { tracer_ = tracer; }
  void announce_kernel(std::string_view name) const {
    if (tracer_ != nullptr) tracer_->used_kernel(name);
  }
  /// Sets the sink that records the time spent in copies.
  void set_spans(SpanSink* spans) { spans_ = spans; }

  /// Asks for bf16 unless the user chose otherwise.
  virtual void prefer_bfloat16() {}
  /// Whether activations should be stored as bfloat16.
  virtual bool uses_bfloat16() const { return false; }

  /// A collective over the same ranks that all-reduces directly between devices; null if the
  /// device has none.
  virtual std::unique_ptr<Collective> join_ranks(Collective& /*hosts*/) { return nullptr; }

  /// Runs one of the operations in ops/.
  template <class Op>
  void run(const Op& op) {
    kernels_.at(typeid(Op))(&op);
  }

  /// Sets the kernel for Op. A back end installs one for every operation.
  template <class Op, class Kernel>
  void install(const Kernel& kernel) {
    kernels_[typeid(Op)] = [kernel](const void* op) { kernel(*static_cast<const Op*>(op)); };
  }

  /// Tries `kernel` before the installed one. It returns false for a case that it does not cover.
  template <class Op, class Kernel>
  void prefer(const Kernel& kernel) {
    install<Op>(
        [this, kernel, family = family_, otherwise = kernels_.at(typeid(Op))](const Op& op) {
          if (family->second || !kernel(op)) return otherwise(&op);
          if (!family->first.empty()) announce_kernel(family->first);
        });
  }

  /// Sets the family name of the kernels that are given to `prefer` from now on.
  void name_kernels(const std::string& family) { family_ = avoided_.emplace(family, false).first; }
  /// Disables a family of kernels, so that the next best ones run. Fails for an unknown name.
  void avoid_kernels(const std::string& family);
  bool avoids_kernels(const std::string& family) const { return avoided_.at(family); }

 protected:
  Span copying(std::string_view what) const { return {spans_, "copies", what}; }

 private:
  std::unordered_map<std::type_index, std::function<void(const void*)>> kernels_;
  std::map<std::string, bool> avoided_{{"", false}};
  std::map<std::string, bool>::iterator family_ = avoided_.begin();
  std::size_t memory_limit_ = SIZE_MAX;
  Tracer* tracer_ = nullptr;
  SpanSink* spans_ = nullptr;
};

/// An NCHW tensor that owns its memory, which starts as zeros.
class OwnedTensor : public Tensor {
 public:
  OwnedTensor() = default;
  OwnedTensor(Device& device, const Shape& of, Element kind = Element::kFloat32);

  /// A view of the floats from `first` on. It keeps the whole buffer alive.
  OwnedTensor part(Index first, const Shape& of) const {
    OwnedTensor result = *this;
    result.shape = of;
    result.address = data() + first;
    return result;
  }
  const Buffer& buffer() const { return buffer_; }

 private:
  Buffer buffer_;
};

/// Copies a float tensor to the host, in NCHW order whatever its layout.
Array read(Device& device, const Tensor& tensor);

/// Overwrites an NCHW float tensor with the same number of values.
void write(Device& device, const std::vector<float>& values, const Tensor& tensor);

}  // namespace caffe
