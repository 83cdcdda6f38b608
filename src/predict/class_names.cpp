#include "predict/class_names.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "data/list_file.hpp"
#include "format/label_map.hpp"

namespace caffe {
namespace {

ClassNames names_in_label_map(const std::string& path) {
  ClassNames names;
  const LabelMapFile map = LabelMapFile::read(path);
  for (const auto& item : map.items) names[item.label] = item.display_name;
  return names;
}

ClassNames names_in_list(const std::string& path, const NetDescription& net) {
  ClassNames names;
  const ImageList list = ImageList::read_paths(path, "");
  // Darknet's lists have no line for class 0, which YOLO's layer never gives.
  const bool lacks_background = std::ranges::any_of(net.layers, [&](const LayerSpec& layer) {
    const std::string_view block = properties_of(layer).foreground_block;
    return !block.empty() && layer.settings.block(block).integer("num_classes") == list.size();
  });
  Index label = lacks_background ? 1 : 0;
  for (const auto& entry : list.entries) names[label++] = entry.name;
  return names;
}

}  // namespace

ClassNames class_names(const PredictJob& job, const NetDescription& net) {
  if (!job.label_map_file.empty()) return names_in_label_map(job.label_map_file);
  if (job.class_names_file.ends_with(".prototxt")) return names_in_label_map(job.class_names_file);
  if (!job.class_names_file.empty()) return names_in_list(job.class_names_file, net);
  for (const std::string& path : label_map_files(net)) {
    try {
      return names_in_label_map(path);
    } catch (const Error& error) {
      LOG(INFO) << "The net's label map gives no names (see -label_map_file): " << error.what();
    }
  }
  return {};
}

}  // namespace caffe
