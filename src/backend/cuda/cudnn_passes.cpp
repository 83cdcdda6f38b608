#include "backend/cuda/cudnn_passes.hpp"

#include <array>

namespace caffe::cuda {
namespace {

// Two tensors that a pass reads and the one that it writes, each with its descriptor.
template <class A, class B, class Out>
struct Operands {
  A a_descriptor;
  void* a;
  B b_descriptor;
  void* b;
  Out out_descriptor;
  void* out;
};

// Calls `use(result row, operands, rank, time, size, run)` with the pass's types and functions.
template <class Use>
auto with_pass(const CudnnCall& c, const Use& use) {
  const Descriptors& d = c.descriptors;
  using T = cudnnTensorDescriptor_t;
  using F = cudnnFilterDescriptor_t;
  if (c.pass == CudnnPass::kForward) {
    return use(cudnnConvolutionFwdAlgoPerf_t{},
               Operands<T, F, T>{d.x(), c.x, d.filter(), c.filter, d.y(), c.y},
               cudnnGetConvolutionForwardAlgorithm_v7, cudnnFindConvolutionForwardAlgorithmEx,
               cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionForward);
  }
  if (c.pass == CudnnPass::kBackwardData) {
    return use(cudnnConvolutionBwdDataAlgoPerf_t{},
               Operands<F, T, T>{d.filter(), c.filter, d.y(), c.y, d.x(), c.x},
               cudnnGetConvolutionBackwardDataAlgorithm_v7,
               cudnnFindConvolutionBackwardDataAlgorithmEx,
               cudnnGetConvolutionBackwardDataWorkspaceSize, cudnnConvolutionBackwardData);
  }
  return use(cudnnConvolutionBwdFilterAlgoPerf_t{},
             Operands<T, T, F>{d.x(), c.x, d.y(), c.y, d.filter(), c.filter},
             cudnnGetConvolutionBackwardFilterAlgorithm_v7,
             cudnnFindConvolutionBackwardFilterAlgorithmEx,
             cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter);
}

std::vector<Algorithm> list_algorithms(const CudnnCall& call, bool timed) {
  return with_pass(
      call, [&](auto blank, const auto& o, auto rank, auto time, auto /*size*/, auto /*run*/) {
        constexpr int kMaxRows = 16;  // each algorithm can appear with two kinds of math
        std::array<decltype(blank), kMaxRows> rows{};
        int count = 0;
        auto* const convolution = call.descriptors.convolution();
        check(timed ? time(call.handle, o.a_descriptor, o.a, o.b_descriptor, o.b, convolution,
                           o.out_descriptor, o.out, kMaxRows, &count, rows.data(), call.workspace,
                           call.workspace_bytes)
                    : rank(call.handle, o.a_descriptor, o.b_descriptor, convolution,
                           o.out_descriptor, kMaxRows, &count, rows.data()),
              "choosing a convolution algorithm");
        std::vector<Algorithm> algorithms;
        for (int i = 0; i < count; ++i) {
          const auto& row = rows[i];
          if (row.status != CUDNN_STATUS_SUCCESS) continue;
          algorithms.push_back({row.algo, row.time, row.memory,
                                row.determinism == CUDNN_DETERMINISTIC, row.mathType});
        }
        return algorithms;
      });
}

}  // namespace

std::vector<Algorithm> rank_algorithms(const CudnnCall& call) {
  return list_algorithms(call, false);
}
std::vector<Algorithm> time_algorithms(const CudnnCall& call) {
  return list_algorithms(call, true);
}

std::optional<std::size_t> workspace_for(const CudnnCall& call, int algorithm) {
  std::size_t bytes = 0;
  const cudnnStatus_t status = with_pass(
      call, [&](auto blank, const auto& o, auto /*rank*/, auto /*time*/, auto size, auto /*run*/) {
        return size(call.handle, o.a_descriptor, o.b_descriptor, call.descriptors.convolution(),
                    o.out_descriptor, static_cast<decltype(blank.algo)>(algorithm), &bytes);
      });
  return status == CUDNN_STATUS_SUCCESS ? std::optional(bytes) : std::nullopt;
}

void run_algorithm(const CudnnCall& call, int algorithm) {
  const float one = 1;  // floats on the host, for bfloat16 tensors too
  const float zero = 0;
  check(with_pass(
            call,
            [&](auto blank, const auto& o, auto /*rank*/, auto /*time*/, auto /*size*/, auto run) {
              return run(call.handle, &one, o.a_descriptor, o.a, o.b_descriptor, o.b,
                         call.descriptors.convolution(),
                         static_cast<decltype(blank.algo)>(algorithm), call.workspace,
                         call.workspace_bytes, &zero, o.out_descriptor, o.out);
            }),
        "running a convolution");
}

}  // namespace caffe::cuda
