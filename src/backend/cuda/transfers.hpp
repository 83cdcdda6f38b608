#pragma once

#include <list>

#include "backend/cuda/resources.hpp"

namespace caffe::cuda {

/// A few reusable buffers for sending bytes to the device without waiting for it.
class TransferRing {
 public:
  struct Slot {
    std::size_t capacity = 0;
    PinnedMemory host;
    DeviceMemory device;
    Event copied = make_event();
    Event consumed = make_event();
    bool claimed = false;  ///< its readers have not been issued yet, so `consumed` is out of date
  };

  /// `with_device_memory` tells whether slots have a destination of their own.
  explicit TransferRing(bool with_device_memory) : with_device_memory_(with_device_memory) {}

  /// A slot with the bytes in its pinned memory. This waits only if the host is a whole ring ahead
  /// of the device.
  Slot& fill(const void* bytes, std::size_t size);

  /// Makes `stream` wait for the copies into the claimed slots.
  void await_copies(cudaStream_t stream);
  /// Says that the claimed slots are free again once `stream` gets this far.
  void release(cudaStream_t stream);

 private:
  std::list<Slot>::iterator acquire(std::size_t size);

  bool with_device_memory_;
  std::list<Slot> slots_;  // least recently used first
};

}  // namespace caffe::cuda
