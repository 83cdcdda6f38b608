#include "graph/alignment.hpp"

#include <algorithm>
#include <cmath>

#include "layers/spatial/pixel_map.hpp"

namespace caffe {
namespace {

// Where a value's pixels lie in the earliest image that they can be traced to.
struct Footprint {
  ValueId image;
  PixelMaps maps;
};

void warn_unless_aligned(const Node& crop, const Footprint& cut, const Footprint& reference) {
  std::array<Index, 2> offsets{};
  for (const int axis : {0, 1}) {
    const PixelMap& a = cut.maps[axis];
    const PixelMap& b = reference.maps[axis];
    if (cut.image != reference.image || std::abs(a.scale / b.scale - 1) > 1e-6) return;
    offsets[axis] = static_cast<Index>(std::floor((b.shift - a.shift) / a.scale + 1e-6));
  }
  if (std::ranges::min(offsets) < 0 || std::ranges::max(offsets) == 0) return;
  crop.spec.location().warn("it has no offset, and so shifts ", quote(crop.spec.bottoms[0]),
                            " against ", quote(crop.spec.bottoms[1]),
                            "; to line them up, as HED's Caffe does by itself, give it ",
                            "crop_param { axis: 2 offset: ", offsets[0],
                            offsets[1] != offsets[0] ? concat(" offset: ", offsets[1]) : "", " }");
}

}  // namespace

void warn_of_misaligned_crops(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, crops_at_corner, &Node::spec)) return;
  std::vector<Footprint> footprints(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId top : node.tops) {
      footprints[top].image = top;
      const Shape& y = graph.values[top].shape;
      if (node.bottoms.empty() || y.rank() != 4) continue;
      const Shape& x = graph.values[node.bottoms[0]].shape;
      const Footprint& source = footprints[node.bottoms[0]];
      if (x.rank() != 4) continue;
      if (const std::optional<PixelMaps> maps = window_pixel_maps(node.spec)) {
        footprints[top] = {source.image,
                           {(*maps)[0].after(source.maps[0]), (*maps)[1].after(source.maps[1])}};
      } else if (x.slice(2, 4) == y.slice(2, 4)) {
        footprints[top] = source;
      } else if (properties_of(node.spec).has_shape_reference && node.bottoms.size() > 1) {
        footprints[top] = footprints[node.bottoms[1]];  // as it is meant to be
        if (crops_at_corner(node.spec)) warn_unless_aligned(node, source, footprints[top]);
      }
    }
  }
}

}  // namespace caffe
