#include <iostream>

#include "cli/model_files.hpp"
#include "compress/calibrate.hpp"
#include "compress/fold.hpp"
#include "runtime/runtime.hpp"

DEFINE_int32(weight_bits, 8, "the width of the weights");
DEFINE_int32(activation_bits, 8, "the width of the activations");
DEFINE_string(ranges, "mse",
              "how to choose activation ranges: mse (mean squared error) or percentile");
DEFINE_double(percentile, 99.99, "with -ranges percentile; 100 clips nothing");
DEFINE_bool(per_channel, false, "give each output channel's weights a scale of their own");
DEFINE_bool(power_of_two, false, "use only scales that are powers of two");
DEFINE_bool(fold, true, "first fold BatchNorm, Scale and Bias, as caffe optimize does");
DEFINE_int32(calibration_iterations, 10, "batches to choose the ranges from");
DEFINE_string(calibration_phase, "TRAIN", "whose data those are: TRAIN, if it has any, or TEST");

namespace caffe::cli {
namespace {

Calibration calibration() {
  using Ranges = Calibration::Ranges;
  const std::string method = FLAGS_ranges == "error" ? "mse" : FLAGS_ranges;  // its older name
  auto ranges = static_cast<Ranges>(choice("ranges", method, {"mse", "percentile"}));
  if (is_set("percentile") && !is_set("ranges")) ranges = Ranges::kPercentile;
  if (is_set("percentile") && ranges != Ranges::kPercentile)
    fail("-percentile has no part in -ranges ", FLAGS_ranges);
  return {
      static_cast<int>(within("weight_bits", FLAGS_weight_bits, 2, 16)),
      static_cast<int>(within("activation_bits", FLAGS_activation_bits, 2, 16)),
      ranges,
      within("percentile", FLAGS_percentile, 90, 100),
      FLAGS_per_channel,
      FLAGS_power_of_two,
      static_cast<NetPhase>(
          choice("calibration_phase", FLAGS_calibration_phase, {"TRAIN", "TEST"})),
      static_cast<Index>(within("calibration_iterations", FLAGS_calibration_iterations, 1, 1e6)),
      iterations()};
}

void quantize(const Arguments& /*none*/) {
  const Calibration how = calibration();
  const std::string stem = output_model();
  const Runtime runtime(run_options());
  TrainedNet trained = trained_net(runtime.context());
  if (FLAGS_fold) trained = TrainedNet(trained, fold_layers(trained));
  const Quantized result = calibrate(trained, how);
  std::cout << '\n' << render_text(result.report) << std::flush;
  save(result.model, stem);
}

}  // namespace

Command quantize_command() {
  return {"quantize",
          "Choose fixed-point grids from a net's data, and show what they cost",
          "-model FILE -weights FILE -output_model FILE [-iterations N]",
          "-model train_val.prototxt -weights net.caffemodel -output_model int8.caffemodel",
          with_model_flags({"iterations", "weight_bits", "activation_bits", "ranges", "percentile",
                            "per_channel", "power_of_two", "fold", "calibration_iterations",
                            "calibration_phase"}),
          0,
          0,
          quantize};
}

}  // namespace caffe::cli
