#include <glog/logging.h>

#include "cli/flags.hpp"
#include "data/annotations/class_labels.hpp"

DEFINE_bool(include_background, false, "begin with the background, as label 0");
DEFINE_string(delimiter, " ", "the characters that separate a name, a label and a display name");

namespace caffe::cli {
namespace {

LabelMapFile listed_classes(const std::string& path) {
  if (names_coco_file(path) || LabelMapFile::is_yaml(path)) {
    warn_if_set({"delimiter", "include_background"},
                "on a COCO or YAML file, whose label map always has the background");
    return names_coco_file(path) ? label_map_of(read_coco(path)) : LabelMapFile::read(path);
  }
  const std::string delimiters = FLAGS_delimiter == " " ? " \t" : FLAGS_delimiter;
  return LabelMapFile::read_table(path, delimiters, FLAGS_include_background);
}

void create_label_map(const Arguments& arguments) {
  const LabelMapFile map = listed_classes(arguments[0]);
  map.write(arguments[1]);
  LOG(INFO) << "Wrote " << counted(map.items.size(), "label") << " to " << arguments[1];
}

}  // namespace

Command create_label_map_command() {
  return {"create_label_map",
          "Make a detector's label map from lines of NAME [LABEL [DISPLAY_NAME]], or from COCO",
          "[flags] CLASSES|COCO.json|data.yaml LABEL_MAP",
          "-include_background classes.txt labelmap.prototxt",
          {"include_background", "delimiter"},
          2,
          2,
          create_label_map};
}

}  // namespace caffe::cli
