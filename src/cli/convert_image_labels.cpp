#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/flags.hpp"
#include "format/files.hpp"

DEFINE_string(image_dir, "", "the root folder of the paths in the image list");
DEFINE_string(label_dir, "", "the root folder of the paths in the label list");
DEFINE_string(label_map, "",
              "remap classes: OLD:NEW pairs such as 7:0,8:1,*:255, or a file of them");

namespace caffe::cli {
namespace {

Relabelling relabelling() {
  if (FLAGS_label_map.empty() || FLAGS_label_map.find(':') != std::string::npos) {
    return Relabelling::parse(FLAGS_label_map);
  }
  const std::string text = read_text_file(FLAGS_label_map);
  return SourceLocation{FLAGS_label_map}.with_context([&] { return Relabelling::parse(text); });
}

void convert(const Arguments& arguments) {
  ProgressBar bar;
  Conversion how = conversion();
  how.progress = bar.for_files();
  const ImageList images = ImageList::read_paths(arguments[0], FLAGS_image_dir);
  const ImageList labels = ImageList::read_paths(arguments[1], FLAGS_label_dir);
  LOG(INFO) << "A total of " << images.size() << " images.";
  const Index stored =
      convert_image_labels(images, labels, arguments[2], arguments[3], relabelling(), how);
  LOG(INFO) << "Processed " << stored << " files.";
}

}  // namespace

Command convert_image_labels_command() {
  return {"convert_image_labels",
          "Make paired LMDBs from lists of images and label maps",
          "[flags] IMAGE_LIST LABEL_LIST IMAGE_DB LABEL_DB",
          "images.txt labels.txt images_lmdb labels_lmdb",
          with_conversion_flags({"image_dir", "label_dir", "label_map"}),
          4,
          4,
          convert};
}

}  // namespace caffe::cli
