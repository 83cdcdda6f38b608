#include "data/detection_files.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.hpp"

namespace caffe {
namespace {

double to_hundredths(float pixels) { return std::round(pixels * 100.0) / 100; }

std::string voc_file_name(std::string name) {
  boost::replace_all(name, "/", "%2F");
  boost::replace_all(name, std::string(1, '\0'), "%00");
  return name + ".txt";
}

std::string score_and_corners(const SavedDetection& detection) {
  const auto whole = [](double pixels) { return static_cast<Index>(pixels); };
  const auto [x, y, width, height] = detection.box;
  return concat(detection.score, ' ', whole(x), ' ', whole(y), ' ', whole(x) + whole(width), ' ',
                whole(y) + whole(height), '\n');
}

// COCO's IDs are numbers. Any other name stays text, and so does one like 007.
nlohmann::ordered_json coco_id(const std::string& name) {
  const Index number = std::strtoll(name.c_str(), nullptr, 10);
  if (std::to_string(number) == name) return number;
  return name;
}

std::string coco_results(const std::vector<SavedDetection>& detections,
                         const std::map<Index, std::string>& classes) {
  std::string entries;
  for (const auto& [image, label, score, box] : detections) {
    const nlohmann::ordered_json entry{{"image_id", coco_id(image)},
                                       {"category_id", coco_id(classes.at(label))},
                                       {"bbox", {box.x, box.y, box.width, box.height}},
                                       {"score", score}};
    entries += entries.empty() ? "\n" : ",\n";
    entries += entry.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  }
  return concat('[', entries, "\n]\n");
}

}  // namespace

SavedBox::SavedBox(const Box& pixels)
    : x(to_hundredths(pixels.left)),
      y(to_hundredths(pixels.top)),
      width(to_hundredths(pixels.width())),
      height(to_hundredths(pixels.height())) {}

Box SavedBox::corners() const {
  return {static_cast<float>(x), static_cast<float>(y), static_cast<float>(x + width),
          static_cast<float>(y + height)};
}

std::map<std::string, std::string> detection_files(DetectionFormat format,
                                                   const std::vector<SavedDetection>& detections,
                                                   const std::map<Index, std::string>& classes) {
  if (format == DetectionFormat::kCoco) return {{".json", coco_results(detections, classes)}};
  if (format == DetectionFormat::kIlsvrc) {
    std::string lines;
    for (const SavedDetection& each : detections)
      lines += concat(each.image, ' ', each.label, ' ', score_and_corners(each));
    return {{".txt", lines}};
  }
  std::map<std::string, std::string> files;
  for (const auto& [label, name] : classes) files.try_emplace(voc_file_name(name));
  for (const SavedDetection& each : detections)
    files[voc_file_name(classes.at(each.label))] +=
        concat(each.image, ' ', score_and_corners(each));
  return files;
}

}  // namespace caffe
