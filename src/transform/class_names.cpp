#include "transform/class_names.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "data/list_file.hpp"
#include "transform/net_queries.hpp"

namespace caffe {
namespace {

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

ClassNames names_in_label_map(const std::string& path) {
  ClassNames names;
  const LabelMapFile map = LabelMapFile::read(path);
  for (const auto& item : map.items) names[item.label] = item.display_name;
  return names;
}

ClassNames stated_class_names(const NetDescription& net, const std::string& file) {
  const auto read = [&](const std::string& path) {
    return path.ends_with(".prototxt") ? names_in_label_map(path) : names_in_list(path, net);
  };
  if (!file.empty()) return read(file);
  try {
    return net.class_names_file.empty() ? ClassNames() : read(net.class_names_file);
  } catch (const Error& error) {  // the net may have been copied without it
    net.location.warn("its class_names_file gives no names: ", error.what());
    return {};
  }
}

ClassNames any_class_names(const NetDescription& net, const std::string& file) {
  if (!file.empty() || !net.class_names_file.empty()) return stated_class_names(net, file);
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
