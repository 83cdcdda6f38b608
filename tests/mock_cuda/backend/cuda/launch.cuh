// Takes the place of the back end's launch.cuh, and runs its kernels on the emulator.
#pragma once

#include <bit>
#include <cmath>
#include <typeinfo>

#include "backend/cuda/resources.hpp"
#include "core/floats.hpp"
#include "mock_cuda/emulator.hpp"

#define CAFFE_DEVICE inline
#define CAFFE_UNROLL

namespace caffe::cuda {

inline int thread_index() { return mock_cuda::running.thread; }
inline int block_index() { return mock_cuda::running.block; }
inline int block_count() { return mock_cuda::running.blocks; }
inline void barrier(int line = __builtin_LINE()) { mock_cuda::barrier(line); }

template <class T>
T shuffle_xor(T value, int mask, int line = __builtin_LINE()) {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  return std::bit_cast<T>(
      static_cast<Bits>(mock_cuda::shuffle_xor(std::bit_cast<Bits>(value), mask, line)));
}

template <class T>
T load(const T* address) {
  mock_cuda::note_request(address, sizeof(T), false);
  return *address;
}
template <class T>
void store(T* address, const T& value) {
  mock_cuda::note_request(address, sizeof(T), true);
  *address = value;
}

inline float reciprocal(float x) { return 1 / x; }
inline float fast_power(float base, float exponent) { return std::pow(base, exponent); }
inline std::uint32_t to_bfloat16_pair(float first, float second) {
  return static_cast<std::uint32_t>(to_bfloat16(first)) |
         static_cast<std::uint32_t>(to_bfloat16(second)) << 16;
}

constexpr int kArchitectures[] = {750, 900};
template <class Kernel>
bool has_code() {
  return mock_cuda::controls().has_code;
}

template <class T>
[[gnu::no_sanitize_thread]] void touch_arguments([[maybe_unused]] const void* arguments) {
#if __has_builtin(__builtin_clear_padding)  // without it, leftovers could pass for addresses
  T copy = *static_cast<const T*>(arguments);
  __builtin_clear_padding(&copy);
  // GCC 12 misses the padding that follows a long array. Other operations have such arrays last.
  if constexpr (requires { copy.axes[0].from_stride; }) {
    __builtin_clear_padding(&copy.from);
    __builtin_clear_padding(&copy.to);
  }
  mock_cuda::touch_addresses_in(&copy, sizeof copy);
#endif
}

template <class Kernel>
void launch(cudaStream_t stream, int blocks, const Kernel& kernel, bool /*overlaps*/) {
  mock_cuda::Launch l{.name = typeid(Kernel).name(),
                      .blocks = blocks,
                      .threads = Kernel::kThreads,
                      .operation = kernel.op,
                      .scratch = kernel.scratch,
                      .touch_operation = touch_arguments<typename Kernel::Op>};
  l.is_convolution = requires { kernel.op->geometry.groups; };
  if constexpr (requires { typename Kernel::Shared; }) {
    l.shared_bytes = sizeof(typename Kernel::Shared);
    l.run = [](const void* k, void* shared) {
      (*static_cast<const Kernel*>(k))(*static_cast<typename Kernel::Shared*>(shared));
    };
  } else {
    l.run = [](const void* k, void* /*shared*/) { (*static_cast<const Kernel*>(k))(); };
  }
  mock_cuda::launch(stream, l, &kernel, sizeof kernel);
}

}  // namespace caffe::cuda
