#include "layers/dialect_export.hpp"

#include <algorithm>

namespace caffe {

DialectExport::DialectExport(Dialect target, const LayerSpec& original, ExportedLayer copy,
                             std::vector<Blob> bottom_blobs, Shape top_shape,
                             std::set<std::string>& names)
    : DialectBuilder(original.name, names),
      dialect(target),
      spec(original),
      bottoms(std::move(bottom_blobs)),
      top(std::move(top_shape)),
      layer(std::move(copy)) {}

void DialectExport::refuse(const std::string& what) const {
  fail(dialect_name(dialect), " has no ", what);
}

ExportedBlob DialectExport::keep(const Shape& shape) {
  is_kept_ = true;
  Blob y{new_name(spec.type), shape};
  built.push_back(layer);
  built.back().weights.tops = {y.name};
  return y;
}

void DialectExport::replace_with(Blob y) {
  if (y.shape != top)
    fail("its rewrite for ", dialect_name(dialect), " has the shape ", y.shape, ", not ", top);
  // A later layer may work in place, so the top must not share the memory of a bottom.
  const auto shares = [](const ExportedLayer& step) { return step.weights.type == "Reshape"; };
  if (built.empty() || (!properties_of(spec).shares_memory && std::ranges::all_of(built, shares)))
    y = add("Power", {y}, y.shape);
  for (ExportedLayer& step : built) {
    std::ranges::replace(step.weights.tops, y.name, layer.weights.tops[0]);
    if (step.weights.name == y.name && !is_kept_) step.weights.name = spec.name;
  }
  is_replaced_ = true;
}

}  // namespace caffe
