#pragma once

#include <span>

#include "core/device.hpp"

namespace caffe {

#ifdef __SANITIZE_ADDRESS__
/// The gap after each tensor. A kernel that runs into it is reported by AddressSanitizer.
constexpr std::size_t kArenaRedZone = 256;
#else
constexpr std::size_t kArenaRedZone = 0;
#endif

/// The one block of device memory in which a plan's activations and gradients lie. Nets that never
/// run at the same time can share one.
class Arena {
 public:
  explicit Arena(Device& device) : device_(device) {}

  std::size_t bytes() const { return bytes_; }
  void* at(std::size_t offset) const { return static_cast<std::byte*>(memory_.get()) + offset; }
  /// If it has to grow, it moves and loses its contents.
  void reserve(std::size_t bytes);

  /// While one of these lives, AddressSanitizer reports any access to the arena outside the tensors
  /// that were let through. In other builds, and on a GPU, it does nothing.
  class Fence {
   public:
    explicit Fence(const Arena& arena);
    Fence(const Fence&) = delete;
    Fence& operator=(const Fence&) = delete;
    ~Fence();

    static void let_through(std::span<const Tensor> tensors);

   private:
    const Arena& arena_;
  };

 private:
  Device& device_;
  Buffer memory_;
  std::size_t bytes_ = 0;
};

}  // namespace caffe
