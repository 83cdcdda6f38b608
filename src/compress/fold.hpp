#pragma once

#include "compress/trained_net.hpp"

namespace caffe {

/// Folds BatchNorm, Scale and Bias layers into the weights of the linear layer before or after
/// them, where that is exact. Pruned weights stay zero. Logs why each unfolded layer is kept.
Model fold_layers(const TrainedNet& trained);

}  // namespace caffe
