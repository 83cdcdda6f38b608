// The tuned kernels are compiled together, because their common headers take longer than most of
// them.
#include "backend/cuda/kernels.hpp"
#include "backend/cuda/kernels/copy.cuh"
#include "backend/cuda/kernels/ctc.cuh"
#include "backend/cuda/kernels/depthwise.cuh"
#include "backend/cuda/kernels/detection.cuh"
#include "backend/cuda/kernels/embed.cuh"
#include "backend/cuda/kernels/filters.cuh"
#include "backend/cuda/kernels/gradient_tails.cuh"
#include "backend/cuda/kernels/layer_norm.cuh"
#include "backend/cuda/kernels/lrn.cuh"
#include "backend/cuda/kernels/pointwise.cuh"
#include "backend/cuda/kernels/pooling.cuh"
#include "backend/cuda/kernels/recurrence.cuh"
#include "backend/cuda/kernels/softmax.cuh"
#include "backend/cuda/kernels/statistics.cuh"

namespace caffe::cuda {

void install_tuned_kernels(Device& device, Queue& queue) {
  for (const auto& [family, install] : {std::pair("elementwise", &install_elementwise),
                                        {"channel", install_channel_maps},
                                        {"channel", install_channel_sums},
                                        {"channel", install_statistics},
                                        {"channel", install_layer_norm},
                                        {"elementwise", install_gradient_tails},
                                        {"copy", install_copy},
                                        {"ctc", install_ctc},
                                        {"detection", install_detection},
                                        {"embed", install_embed},
                                        {"lrn", install_lrn},
                                        {"lstm", install_recurrence},
                                        {"pooling", install_pooling},
                                        {"softmax", install_softmax}}) {
    device.name_kernels(family);
    install(device, queue);
  }
}

}  // namespace caffe::cuda
