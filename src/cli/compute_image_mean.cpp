#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/flags.hpp"
#include "data/transform_config.hpp"
#include "format/stored.hpp"

namespace caffe::cli {
namespace {

void compute_image_mean(const Arguments& arguments) {
  check_backend();
  ProgressBar bar;
  const Array mean = compute_mean_image(arguments[0], threads(), bar.for_files());
  if (arguments.size() > 1) {
    LOG(INFO) << "Write to " << arguments[1];
    write_mean_image(arguments[1], mean);
  }
  LOG(INFO) << "Number of channels: " << mean.shape[1];
  int channel = 0;
  for (const float value : channel_averages(mean)) {
    LOG(INFO) << "mean_value channel [" << channel++ << "]: " << value;
  }
}

}  // namespace

Command compute_image_mean_command() {
  return {"compute_image_mean",
          "Compute the mean image of an LMDB",
          "DB [MEAN.binaryproto]",
          "train_lmdb mean.binaryproto",
          {"backend"},
          1,
          2,
          compute_image_mean};
}

}  // namespace caffe::cli
