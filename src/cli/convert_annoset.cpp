#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/dataset_flags.hpp"
#include "cli/flags.hpp"
#include "data/annotations/annotated_list.hpp"
#include "dataset/samples.hpp"

DEFINE_string(anno_type, "classification", "classification (lines of IMAGE LABEL) or detection");
DEFINE_string(label_type, "", "xml, json, txt, coco or yolo (default: what each file is)");
DEFINE_bool(check_label, false, "fail if the label map has a name twice");
DEFINE_uint32(min_dim, 0, "enlarge images whose short side is below this");
DEFINE_uint32(max_dim, 0, "then shrink those whose long side is above this");

namespace caffe::cli {
namespace {

// SSD's default is classification, but it has neither of these forms.
bool is_for_detection(const std::string& list) {
  if (!is_set("anno_type"))
    return names_coco_file(list) || FLAGS_label_type == "coco" || FLAGS_label_type == "yolo";
  return choice("anno_type", FLAGS_anno_type, {"classification", "detection"}) == 1;
}

Index convert_classes(const Arguments& arguments, const Conversion& how) {
  warn_if_set({"label_type", "label_map_file", "check_label"}, "without -anno_type detection");
  ImageList images;
  try {
    images = ImageList::read_labelled(arguments[1], arguments[0]);
  } catch (const LocatedError& error) {
    fail(error.what(), "; for annotation files, give -anno_type detection");
  }
  LOG(INFO) << "A total of " << images.size() << " images.";
  return convert_annotated(*open_list(images, how.pixels), images, arguments[2], how);
}

AnnotatedList objects_in_folder(const std::string& folder, Problems* problems) {
  warn_if_set({"anno_type", "label_type"}, "on a data set's folder");
  if (!is_folder(folder))
    fail("arguments are missing: ", folder,
         " is not a data set's folder, and a list needs ROOT_FOLDER/ LIST DB");
  const Dataset whole = dataset_in(folder, Dataset::Task::kDetect);
  const Dataset data = requested_split(whole);
  if (!FLAGS_label_map_file.empty())
    return read_objects(data, LabelMapFile::read(FLAGS_label_map_file), problems);
  const LabelMapFile classes = find_object_classes(whole, "");
  for (const LabelMapFile::Item& item : classes.items) log_classes({item.display_name}, item.label);
  return read_objects(data, classes, problems);
}

Index convert_objects(const Arguments& arguments, const Conversion& how) {
  if (FLAGS_label_map_file.empty()) {
    warn_if_set({"check_label"}, "without -label_map_file");
  } else if (FLAGS_check_label) {
    LabelMapFile::read(FLAGS_label_map_file).require_unique_names();
  }
  Problems bad;
  Problems* problems = how.skip_unreadable ? &bad : nullptr;
  AnnotatedList list =
      arguments.size() == 2
          ? objects_in_folder(arguments[0], problems)
          : AnnotatedList::read(
                {arguments[1], arguments[0], FLAGS_label_type, FLAGS_label_map_file}, problems);
  for (const std::string& message : bad.messages()) LOG(WARNING) << "Skipping " << message;
  LOG_IF(WARNING, !bad.messages().empty())
      << "Skipped " << counted(bad.messages().size(), "sample") << " with bad annotations.";
  const ImageList images = list.images;
  LOG(INFO) << "A total of " << images.size() << " images.";
  return convert_annotated(*open_annotated_list(std::move(list), how.pixels), images,
                           arguments.back(), how);
}

void convert_annoset(const Arguments& arguments) {
  ProgressBar bar;
  Conversion how = conversion();
  how.progress = bar.for_files();
  how.pixels = FLAGS_gray ? Pixels::kGrey : Pixels::kColour;
  how.min_side = FLAGS_min_dim;
  how.max_side = FLAGS_max_dim;
  if (how.width > 0 && (how.min_side > 0 || how.max_side > 0))
    warn_if_set({"resize_width", "resize_height"}, "with -min_dim or -max_dim");
  if (arguments.size() == 3)
    warn_if_set({"split", "labels"}, "unless the data set's folder is given alone");
  const Index stored = arguments.size() == 2 || is_for_detection(arguments[1])
                           ? convert_objects(arguments, how)
                           : convert_classes(arguments, how);
  LOG(INFO) << "Processed " << stored << " files.";
}

}  // namespace

Command convert_annoset_command() {
  return {"convert_annoset",
          "Make a detector's LMDB from images with VOC, COCO, YOLO or SSD annotations",
          "[flags] ROOT_FOLDER/ LIST|COCO.json|IMAGE_FOLDER DB | FOLDER DB",
          "-anno_type detection -label_map_file labelmap.prototxt -encoded voc/ train.txt "
          "train_lmdb",
          with_conversion_flags({"anno_type", "label_type", "label_map_file", "check_label", "gray",
                                 "min_dim", "max_dim", "split", "labels"}),
          2,
          3,
          convert_annoset};
}

}  // namespace caffe::cli
