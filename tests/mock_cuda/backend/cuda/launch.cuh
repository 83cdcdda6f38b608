// Takes the place of the back end's launch.cuh, and runs a kernel's functor in a loop.
#pragma once

#include "backend/cuda/resources.hpp"
#include "mock_cuda/machine.hpp"

namespace caffe::cuda {

template <class T>
void touch_arguments(T arguments) {
#if __has_builtin(__builtin_clear_padding)  // without it, leftovers could pass for addresses
  __builtin_clear_padding(&arguments);
  mock_cuda::touch_addresses_in(&arguments, sizeof arguments);
#else
  static_cast<void>(arguments);
#endif
}

template <class Body>
void launch(cudaStream_t stream, Index count, const Body& body) {
  const float cost = requires { body.rows.kernel; }
  ? mock_cuda::controls().direct_kernel_cost : 0.01F;
  mock_cuda::enqueue(stream, cost, [count, body] {
    touch_arguments(body);
    if constexpr (requires { *body.op; }) touch_arguments(*body.op);
    // Backwards, to upset a kernel that counts on the order of its threads.
    for (Index i = count - 1; i >= 0; --i) body(i);
  });
}

}  // namespace caffe::cuda
