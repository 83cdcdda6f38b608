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

/// Fixed loops that measure the machine itself: at its best, and at work like a net's.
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
  /// The most that a net may ask for.
  virtual std::size_t free_bytes() const { return memory_limit_; }
  void limit_memory(std::size_t bytes) { memory_limit_ = bytes; }
  virtual void zero(void* memory, std::size_t bytes) = 0;
  virtual void upload(const void* host, void* memory, std::size_t bytes) = 0;
  virtual void download(const void* memory, void* host, std::size_t bytes) = 0;
  /// Sends bytes without waiting. The result is for the next operation alone, and `host` must last
  /// until that has been given to `run`.
  virtual const void* stage(const void* host, std::size_t bytes) = 0;

  /// The number of the GPU; nothing for the CPU.
  virtual std::optional<int> gpu() const { return std::nullopt; }
  /// Whether the host can use the addresses that `allocate` returns.
  bool has_host_memory() const { return !gpu(); }
  bool shares_memory_with(const Device& other) const { return gpu() == other.gpu(); }

  /// Whether work may still be under way when `run` returns, so that looking at a result costs
  /// time.
  virtual bool asynchronous() const { return false; }
  /// Starts the work given so far. Call it at the same points of each step: a GPU replays what it
  /// has seen between two calls before.
  virtual void submit() {}

  /// Notes the time at which the work given so far ends. Outside profilers are told what follows.
  virtual void mark_time(std::string_view next) = 0;
  /// The milliseconds from each mark to the next, which are then forgotten.
  virtual std::vector<double> take_intervals() = 0;

  /// In GFLOP/s.
  virtual std::optional<double> run_microbenchmark(Microbenchmark /*gauge*/) {
    return std::nullopt;
  }
  /// The hardware, its libraries and its settings, for a timing file.
  virtual std::map<std::string, std::string> facts() const = 0;
  /// What kernels have taken for their own use so far.
  virtual std::size_t workspace_bytes() const = 0;

  void set_tracer(Tracer* tracer) { tracer_ = tracer; }
  void announce_kernel(std::string_view name) const {
    if (tracer_ != nullptr) tracer_->used_kernel(name);
  }
  /// Where copies are recorded.
  void set_spans(SpanSink* spans) { spans_ = spans; }

  /// Asks for 16-bit arithmetic unless the user chose otherwise, and says whether it is in use.
  virtual bool prefer_half_precision() { return false; }

  /// Those ranks, with sums that go straight from device to device; null if it has no way to.
  virtual std::unique_ptr<Collective> join_ranks(Collective& /*hosts*/) { return nullptr; }

  /// Runs one of the operations in ops/.
  template <class Op>
  void run(const Op& op) {
    kernels_.at(typeid(Op))(&op);
  }

  /// Sets the kernel for Op. A back end installs one for every operation.
  template <class Op, class Kernel>
  void install(Kernel kernel) {
    kernels_[typeid(Op)] = [kernel](const void* op) { kernel(*static_cast<const Op*>(op)); };
  }

  /// Tries `kernel` before the installed one. It returns false for a case that it does not cover.
  template <class Op, class Kernel>
  void prefer(Kernel kernel) {
    install<Op>(
        [this, kernel, family = family_, otherwise = kernels_.at(typeid(Op))](const Op& op) {
          if (family->second || !kernel(op)) return otherwise(&op);
          if (!family->first.empty()) announce_kernel(family->first);
        });
  }

  /// The kernels that are preferred from now on go by this name.
  void name_kernels(const std::string& family) { family_ = avoided_.emplace(family, false).first; }
  /// Leaves their work to the next best. Fails for an unknown name.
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

/// A planar tensor with memory of its own, zero at first.
class OwnedTensor : public Tensor {
 public:
  OwnedTensor() = default;
  OwnedTensor(Device& device, const Shape& of, Element kind = Element::kFloat32);

  /// The floats from `first` on, which keep all of it alive.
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

/// Copies a float tensor to the host, in planar order whatever its layout.
Array read(Device& device, const Tensor& tensor);

/// Overwrites a planar float tensor with as many values.
void write(Device& device, const std::vector<float>& values, const Tensor& tensor);

}  // namespace caffe
