#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/dataset_flags.hpp"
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

ImageList labelled_images(const Arguments& arguments) {
  const std::string& source = arguments.end()[-2];
  if (arguments.size() == 3 && !is_folder(source)) {
    warn_if_set({"split"}, "on a list");
    return ImageList::read_labelled(source, arguments[0]);
  }
  if (!is_folder(source))
    fail(source, " is not a folder; usage: convert_imageset FOLDER DB, or ROOT_FOLDER/ LIST DB");
  const Dataset data = requested_split(dataset_in(source, Dataset::Task::kClassify));
  log_classes(data.class_folders);
  return data.list_of(&Dataset::Item::image);
}

void convert_imageset(const Arguments& arguments) {
  ProgressBar bar;
  Conversion how = conversion();
  how.progress = bar.for_files();
  const ImageList images = labelled_images(arguments);
  LOG(INFO) << "A total of " << images.size() << " images.";
  how.pixels = pixels_of(images);
  const Index stored = convert_images(images, arguments.back(), how);
  LOG(INFO) << "Processed " << stored << " files.";
}

}  // namespace

Command convert_imageset_command() {
  return {"convert_imageset",
          "Make an LMDB from a list of images and class numbers, or from class folders",
          "[flags] ROOT_FOLDER/ LIST DB | FOLDER DB",
          "-shuffle photos/ train.txt train_lmdb",
          with_conversion_flags({"gray", "label_maps", "split"}),
          2,
          3,
          convert_imageset};
}

}  // namespace caffe::cli
