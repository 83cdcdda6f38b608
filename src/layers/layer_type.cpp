#include "layers/layer_type.hpp"

#include <unordered_map>

namespace caffe {
namespace {

const LayerType& type_by_convention(std::string_view name) {
  static constexpr LayerType kLoss{.category = Category::kLoss};
  static constexpr LayerType kMetric{.category = Category::kMetric,
                                     .properties = {.labels = {LabelBottom::kClasses}}};
  static constexpr LayerType kData{.category = Category::kData};
  static constexpr LayerType kUnknown{};
  if (name.ends_with("Loss")) return kLoss;
  if (name.ends_with("Accuracy")) return kMetric;
  return name.find("Data") != std::string_view::npos ? kData : kUnknown;
}

}  // namespace

std::string_view dialect_name(Dialect dialect) {
  if (dialect == kBvlc) return "BVLC Caffe";
  return dialect == kJacinto015 ? "caffe-jacinto 0.15" : "caffe-jacinto 0.17";
}

const LayerType& layer_type(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const LayerType*> rows;
    for (const LayerType& row : built_in_layer_types()) rows[row.name] = &row;
    return rows;
  }();
  const auto found = by_name.find(name);
  return found != by_name.end() ? *found->second : type_by_convention(name);
}

std::optional<std::size_t> label_bottom(const LayerSpec& layer) {
  const LabelBottom& labels = properties_of(layer).labels;
  const Index count = std::ssize(layer.bottoms);
  const Index position = labels.bottom == LabelBottom::kLast ? count - 1 : labels.bottom;
  if (labels.kind == LabelBottom::kNone || position < 1 || position >= count) return std::nullopt;
  return position;
}

}  // namespace caffe
