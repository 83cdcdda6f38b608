#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "demo/scenes.hpp"

DEFINE_uint32(train_images, 240, "the number of training images");
DEFINE_uint32(val_images, 40, "the number of validation images");
DECLARE_uint64(seed);

namespace caffe::cli {
namespace {

void generate(const Arguments& arguments) {
  if (FLAGS_train_images == 0 || FLAGS_val_images == 0)
    fail("-train_images and -val_images must be at least 1");
  ProgressBar bar;
  generate_scenes(arguments[0], {FLAGS_train_images, FLAGS_val_images, FLAGS_seed}, threads(),
                  bar.for_files());
  LOG(INFO) << "Drew " << FLAGS_train_images + FLAGS_val_images << " scenes in " << arguments[0];
}

}  // namespace

Command generate_scenes_command() {
  return {"generate_scenes",
          "Generate a small synthetic data set for segmentation and detection",
          "[flags] FOLDER",
          "-train_images 100 scenes",
          {"train_images", "val_images", "seed"},
          1,
          1,
          generate};
}

}  // namespace caffe::cli
