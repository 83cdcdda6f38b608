#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "demo/digits.hpp"

DEFINE_int32(min_length, 3, "the minimum number of digits in a line");
DEFINE_int32(max_length, 8, "the maximum number of digits in a line");
DECLARE_uint32(train_images);
DECLARE_uint32(val_images);
DECLARE_uint64(seed);

namespace caffe::cli {
namespace {

constexpr int kLongestLine = 1000;

void draw_digits(const Arguments& arguments) {
  if (FLAGS_train_images == 0 || FLAGS_val_images == 0)
    fail("-train_images and -val_images must be at least 1");
  if (FLAGS_min_length < 1 || FLAGS_min_length > FLAGS_max_length ||
      FLAGS_max_length > kLongestLine)
    fail("-min_length is ", FLAGS_min_length, " and -max_length ", FLAGS_max_length,
         "; they must be in that order, from 1 to ", kLongestLine);
  ProgressBar bar;
  generate_digits(
      arguments[0],
      {FLAGS_train_images, FLAGS_val_images, FLAGS_min_length, FLAGS_max_length, FLAGS_seed},
      threads(), bar.for_files());
  LOG(INFO) << "Drew " << FLAGS_train_images + FLAGS_val_images << " lines in " << arguments[0];
}

}  // namespace

Command generate_digits_command() {
  return {"generate_digits",
          "Generate a synthetic text recognition data set: lines of digits",
          "[flags] FOLDER",
          "-train_images 100 digits",
          {"train_images", "val_images", "min_length", "max_length", "seed"},
          1,
          1,
          draw_digits};
}

}  // namespace caffe::cli
