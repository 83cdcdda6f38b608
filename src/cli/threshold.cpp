#include <glog/logging.h>

#include "cli/model_files.hpp"
#include "compress/sparsity.hpp"
#include "compress/trained_net.hpp"
#include "runtime/runtime.hpp"

DEFINE_double(threshold_fraction_low, 0.4,
              "the fraction to prune with under 32 inputs or outputs (but not both)");
DEFINE_double(threshold_fraction_mid, 0.8,
              "the fraction to prune with at least 32 inputs and outputs");
DEFINE_double(threshold_fraction_high, 0.9,
              "the fraction to prune with at least 256 inputs and 512 outputs");
DEFINE_double(threshold_value_maxratio, 1e-3,
              "never prune a weight above this fraction of its layer's largest");
DEFINE_double(threshold_value_max, 1e-4,
              "never prune a weight whose magnitude is above this value");
DEFINE_double(threshold_step_factor, 1e-8, "has no effect: thresholds are found exactly");

namespace caffe::cli {
namespace {

void threshold(const Arguments& /*none*/) {
  const auto up_to = [](const char* flag, double value, double maximum) {
    return static_cast<float>(within(flag, value, 0, maximum));
  };
  const Thresholds thresholds{up_to("threshold_fraction_low", FLAGS_threshold_fraction_low, 1),
                              up_to("threshold_fraction_mid", FLAGS_threshold_fraction_mid, 1),
                              up_to("threshold_fraction_high", FLAGS_threshold_fraction_high, 1),
                              {up_to("threshold_value_maxratio", FLAGS_threshold_value_maxratio, 1),
                               up_to("threshold_value_max", FLAGS_threshold_value_max, 1e30)}};
  LOG_IF(WARNING, is_set("threshold_step_factor"))
      << "-threshold_step_factor has no effect, since thresholds are found exactly";
  const std::string stem = output_model();
  const Runtime runtime(run_options());
  const TrainedNet trained = trained_net(runtime.context());
  prune_layers(trained.net(), thresholds);
  log_sparsity(trained.net());
  save(trained.model(), stem);
}

}  // namespace

Command threshold_command() {
  return {"threshold",
          "Prune each convolution's smallest weights (one-shot magnitude pruning)",
          "-model FILE -weights FILE -output_model FILE",
          "-model deploy.prototxt -weights net.caffemodel -output_model pruned.caffemodel "
          "-threshold_value_max 0.2 -threshold_value_maxratio 0.2",
          with_model_flags({"threshold_fraction_low", "threshold_fraction_mid",
                            "threshold_fraction_high", "threshold_value_maxratio",
                            "threshold_value_max", "threshold_step_factor"}),
          0,
          0,
          threshold};
}

}  // namespace caffe::cli
