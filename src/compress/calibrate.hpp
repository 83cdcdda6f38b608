// `caffe quantize`: post-training quantization, calibrated on a net's own data.
#pragma once

#include "compress/trained_net.hpp"
#include "report/document.hpp"

namespace caffe {

struct Calibration {
  enum class Ranges { kMse, kPercentile };

  int weight_bits, activation_bits;
  Ranges ranges;
  double percentile;
  bool per_channel, power_of_two;
  NetPhase data;  ///< the phase whose data layers to calibrate on, if the file has them
  Index batches;
  Index test_batches;
};

struct Quantized {
  Model model;
  Document report;  ///< each layer's error, and the net's scores before and after
};

Quantized calibrate(const TrainedNet& trained, const Calibration& how);

}  // namespace caffe
