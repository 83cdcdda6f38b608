#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/dataset_flags.hpp"
#include "cli/flags.hpp"
#include "dataset/samples.hpp"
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

std::pair<ImageList, SourcePointer> open_lists(const Arguments& arguments, const Conversion& how) {
  warn_if_set({"split", "labels", "class_names"}, "on lists");
  const ImageList images = ImageList::read_paths(arguments[0], FLAGS_image_dir);
  const ImageList labels = ImageList::read_paths(arguments[1], FLAGS_label_dir);
  const SourcePointer source = open_list_pair(images, labels);
  if (!how.skip_unreadable) {
    images.require_files();
    labels.require_files();
  }
  return {images, source};
}

std::pair<ImageList, SourcePointer> open_folders(const Arguments& arguments) {
  warn_if_set({"image_dir", "label_dir"}, "on folders");
  if (!is_folder(arguments[0]))
    fail("arguments are missing: ", arguments[0],
         " is not a data set's folder, and lists need IMAGE_LIST LABEL_LIST IMAGE_DB LABEL_DB");
  const Dataset whole = arguments.size() == 3 ? dataset_in(arguments[0], Dataset::Task::kSegment)
                                              : pair_folders(arguments[0], arguments[1]);
  const Dataset data = requested_split(whole);
  const ImageList images = data.list_of(&Dataset::Item::image);
  // -label_map is about the masks' own numbers.
  if (!FLAGS_label_map.empty())
    return {images, open_list_pair(images, data.list_of(&Dataset::Item::labels))};
  const MaskClasses classes = find_mask_classes(whole, FLAGS_class_names, threads());
  LOG(INFO) << classes.explanation();
  log_classes(classes.names());
  return {images, open_masked(data, classes)};
}

void convert(const Arguments& arguments) {
  ProgressBar bar;
  Conversion how = conversion();
  how.progress = bar.for_files();
  const bool has_lists =
      arguments.size() == 4 && !(is_folder(arguments[0]) && is_folder(arguments[1]));
  const auto [images, source] = has_lists ? open_lists(arguments, how) : open_folders(arguments);
  LOG(INFO) << "A total of " << images.size() << " images.";
  const Index stored = convert_image_labels(*source, images, arguments.end()[-2], arguments.back(),
                                            relabelling(), how);
  LOG(INFO) << "Processed " << stored << " files.";
}

}  // namespace

Command convert_image_labels_command() {
  return {"convert_image_labels",
          "Make paired LMDBs from lists or folders of images and label maps",
          "[flags] IMAGES LABELS IMAGE_DB LABEL_DB | FOLDER IMAGE_DB LABEL_DB",
          "images.txt labels.txt images_lmdb labels_lmdb",
          with_conversion_flags(
              {"image_dir", "label_dir", "label_map", "split", "labels", "class_names"}),
          3,
          4,
          convert};
}

}  // namespace caffe::cli
