#include "predict/tiling.hpp"

#include <cmath>
#include <numeric>

#include "graph/shapes.hpp"
#include "layers/spatial/pixel_map.hpp"

namespace caffe {
namespace {

// Nothing is known of a user's own layer.
bool reads_whole_image(const Node& node) {
  if (node.is_inserted) return false;
  const LayerType& type = layer_type(node.spec.type);
  return type.properties.reads_whole_image || type.create == nullptr ||
         node.layer->traits().cancels_channel_bias;
}

// In pixels of the layer's bottom. Cubic interpolation reaches furthest.
double reach_of(const Node& node, int axis) {
  if (node.is_inserted) return 0;
  if (const std::optional<PixelMaps> maps = window_pixel_maps(node.spec))
    return (*maps)[axis - 2].reach;
  return properties_of(node.spec).only_resizes ? 2 : 0;
}

}  // namespace

ReceptiveField::ReceptiveField(const Graph& graph, ValueId input, ValueId output, int axis,
                               std::vector<double> value_strides)
    : strides(std::move(value_strides)) {
  std::map<ValueId, double> reaches{{input, 0}};  // of the values that depend on the input's
  for (const Node& node : graph.nodes) {
    for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
      const ValueId bottom = node.bottoms[i];
      if (!reaches.contains(bottom) || node.layer->role(i) == Role::kShapeOnly) continue;
      for (const ValueId top : node.tops) {
        reaches[top] = max(reaches[top], reaches[bottom] + reach_of(node, axis) * strides[bottom]);
        period = std::lcm(period, max(static_cast<int>(std::ceil(strides[top])), 1));
        if (global_layer.empty() && (strides[top] == 0 || reads_whole_image(node)))
          global_layer = node.spec.weights_name();
      }
    }
  }
  stride = strides[output];
  reach = static_cast<int>(std::ceil(min(reaches[output], 1e6)));
}

// Counting in periods keeps the tiles' length at one that the net takes, as the image's is.
Tiles::Tiles(const ReceptiveField& field, int length, int side, int overlap)
    : stride_(field.stride), length_(length) {
  const int periods = length / field.period;
  const auto shared = static_cast<int>(divide_up(overlap, field.period));
  const int longest = max(side / field.period, shared + 1);
  if (length <= side || periods <= longest) return;
  const auto count = static_cast<int>(divide_up(periods - shared, longest - shared));
  const auto spare = static_cast<int>(periods - shared - divide_up(periods - shared, count));
  length_ = length - spare * field.period;
  for (int i = 1; i < count; ++i)
    starts_.push_back(static_cast<int>(Index{spare} * i / (count - 1)) * field.period);
}

int Tiles::output_start(int i) const { return static_cast<int>(std::lround(starts_[i] / stride_)); }

cv::Range Tiles::core(int i, int outputs) const {
  const auto seam_before = [&](int tile) {
    return (output_start(tile - 1) + outputs + output_start(tile)) / 2;
  };
  return {i == 0 ? 0 : seam_before(i),
          i + 1 == count() ? output_start(i) + outputs : seam_before(i + 1)};
}

// One axis at a time, since a layer may refuse the whole image: pooling masks number its pixels.
TileLocator::TileLocator(const Graph& graph, ValueId input, std::span<const ReceptiveField> fields,
                         cv::Size image)
    : wholes_(2, graph), fields_(fields) {
  for (const int i : {0, 1}) {
    Shape& shape = wholes_[i].values[input].shape;
    shape = shape.with(2 + i, i == 0 ? image.height : image.width);
    infer_shapes(wholes_[i]);
  }
}

TilePlaces TileLocator::locate(cv::Point corner) const {
  const auto grows = [&](ValueId id) {
    return fields_[0].strides[id] > 0 && fields_[1].strides[id] > 0;
  };
  const auto span_of = [&](ValueId id, int i) {
    return TileSpan{wholes_[i].values[id].shape[2 + i],
                    std::lround((i == 0 ? corner.y : corner.x) / fields_[i].strides[id])};
  };
  TilePlaces places;
  for (const Node& node : wholes_[0].nodes) {
    if (node.bottoms.empty() || node.tops.empty()) continue;
    const ValueId x = node.bottoms[0];
    const ValueId y = node.tops[0];
    if (grows(x) && grows(y))
      places[node.index] = {{span_of(x, 0), span_of(x, 1)}, {span_of(y, 0), span_of(y, 1)}};
  }
  return places;
}

}  // namespace caffe
