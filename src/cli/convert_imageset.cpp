#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/flags.hpp"
#include "data/label_maps.hpp"

DEFINE_bool(label_maps, false,
            "the images are label maps: keep their exact values (detected with -gray)");

namespace caffe::cli {
namespace {

Pixels pixels_of(const ImageList& images) {
  if (FLAGS_label_maps) return Pixels::kLabels;
  if (!FLAGS_gray) return Pixels::kColour;
  if (is_set("label_maps") || !look_like_label_maps(images)) return Pixels::kGrey;
  LOG(INFO) << "These look like label maps, so their values are kept exactly; -nolabel_maps reads "
               "them as ordinary images.";
  return Pixels::kLabels;
}

void convert_imageset(const Arguments& arguments) {
  ProgressBar bar;
  Conversion how = conversion();
  how.progress = bar.for_files();
  const ImageList images = ImageList::read_labelled(arguments[1], arguments[0]);
  LOG(INFO) << "A total of " << images.size() << " images.";
  how.pixels = pixels_of(images);
  const Index stored = convert_images(images, arguments[2], how);
  LOG(INFO) << "Processed " << stored << " files.";
}

}  // namespace

Command convert_imageset_command() {
  return {"convert_imageset",
          "Make an LMDB from a list of images and class numbers",
          "[flags] ROOT_FOLDER/ LIST DB",
          "-shuffle photos/ train.txt train_lmdb",
          with_conversion_flags({"gray", "label_maps"}),
          3,
          3,
          convert_imageset};
}

}  // namespace caffe::cli
