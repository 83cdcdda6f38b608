#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/flags.hpp"

DEFINE_bool(gray, false, "store images in grey");

namespace caffe::cli {
namespace {

void convert_imageset(const Arguments& arguments) {
  ProgressBar bar;
  Conversion how = conversion();
  how.grey = FLAGS_gray;
  how.progress = bar.for_files();
  const ImageList images = ImageList::read_labelled(arguments[1], arguments[0]);
  LOG(INFO) << "A total of " << images.size() << " images.";
  const Index stored = convert_images(images, arguments[2], how);
  LOG(INFO) << "Processed " << stored << " files.";
}

}  // namespace

Command convert_imageset_command() {
  return {"convert_imageset",
          "Make an LMDB from a list of images and class numbers",
          "[flags] ROOT_FOLDER/ LIST DB",
          with_conversion_flags({"gray"}),
          3,
          3,
          convert_imageset};
}

}  // namespace caffe::cli
