#pragma once

#include "compress/trained_net.hpp"

namespace caffe {

/// The net without those BatchNorm, Scale and Bias layers whose work the weights of the linear
/// layer before or after them can do exactly. Zeros stay zeros. It logs why each of the others
/// stays.
Model fold_layers(const TrainedNet& trained);

}  // namespace caffe
