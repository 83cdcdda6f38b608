#include <iostream>

#include "cli/model_files.hpp"
#include "compress/calibrate.hpp"
#include "compress/fold.hpp"
#include "runtime/runtime.hpp"

DEFINE_int32(weight_bits, 8, "the bit width of the weights, from 2 to 16");
DEFINE_int32(activation_bits, 8, "the bit width of the activations, from 2 to 16");
DEFINE_string(ranges, "mse", "the calibration method: mse (mean squared error) or percentile");
DEFINE_double(percentile, 99.99,
              "the percentile at which to clip activations; 100 is min-max calibration");
DEFINE_bool(per_channel, false, "quantize weights per output channel instead of per tensor");
DEFINE_bool(power_of_two, false, "use only scales that are powers of two");
DEFINE_bool(fold, true, "first fold BatchNorm, Scale and Bias, as caffe optimize does");
DEFINE_int32(calibration_iterations, 10, "the number of batches to calibrate on");
DEFINE_string(calibration_phase, "TRAIN",
              "the phase whose data to calibrate on: TRAIN (if it has data) or TEST");

namespace caffe::cli {
namespace {

Calibration calibration() {
  using Ranges = Calibration::Ranges;
  const std::string method = FLAGS_ranges == "error" ? "mse" : FLAGS_ranges;  // its older name
  auto ranges = static_cast<Ranges>(choice("ranges", method, {"mse", "percentile"}));
  if (is_set("percentile") && !is_set("ranges")) ranges = Ranges::kPercentile;
  if (is_set("percentile") && ranges != Ranges::kPercentile)
    fail("-percentile does not apply to -ranges ", FLAGS_ranges);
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
      test_iterations()};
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
          "Post-training quantization, with calibration on the net's own data",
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
