#pragma once

#include <array>
#include <map>
#include <optional>

#include "backend/cuda/cudnn_passes.hpp"
#include "backend/cuda/queue.hpp"
#include "core/device.hpp"

namespace caffe::cuda {

/// Convolution and deconvolution: one cuDNN call for each pass, or our own depthwise kernel if that
/// is faster. The choice is made when a shape is first met, and remembered.
class Convolutions {
 public:
  /// The options must outlive it; their precision may still change before the first convolution.
  Convolutions(Device& device, Queue& queue, const GpuOptions& options);

 private:
  /// Any of the three operations. The pass says which of x, weights and y is written.
  struct Task {
    ops::ConvolutionGeometry geometry;
    CudnnPass pass;
    const float* x;
    const float* weights;
    const float* y;
    const float* bias;
  };
  struct Method {
    Descriptors descriptors;
    std::optional<Algorithm> algorithm;  ///< absent: the depthwise kernel
  };
  using Key = std::pair<ops::ConvolutionGeometry::Key, std::pair<CudnnPass, Precision>>;

  Key key_of(const Task& task) const { return {task.geometry.key(), {task.pass, precision()}}; }
  bool has_direct_kernel(const Task& task) const;
  std::vector<Algorithm> usable(std::vector<Algorithm> algorithms, std::size_t workspace) const;
  bool cudnn_offers_algorithm(Task task);
  bool enqueue(Task task);
  void issue(Task task);
  void issue_part(const Task& task);
  void run_direct(const Task& task) const;
  CudnnCall prepare_operands(const Task& task, const Descriptors& descriptors);
  void run_cudnn(const Task& task, const Descriptors& descriptors, const Algorithm& algorithm);
  bool worth_timing(Task task);
  std::vector<Algorithm> timed(CudnnCall call, const std::vector<Algorithm>& ranked) const;
  Method search(const Task& task);
  template <class Work>
  float milliseconds_for(const Work& work) const;

  Precision precision() const { return options_.precision.value_or(Precision::kTf32); }

  const Device& device_;
  Queue& queue_;
  Context& context_;
  const GpuOptions& options_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<Key, bool> offered_;
  std::map<Key, int> sizes_timed_;
  std::map<Key, Method> methods_;
};

}  // namespace caffe::cuda
