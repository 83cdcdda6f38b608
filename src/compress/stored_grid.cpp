#include "compress/stored_grid.hpp"

#include <algorithm>
#include <iomanip>

#include "core/tensor.hpp"

namespace caffe {
namespace {

// With all the digits that it takes to read the same floats back.
std::string entry_text(const std::optional<StoredGrid>& stored, bool applies) {
  if (!stored) return "quantize: false";
  ops::Grid grid = stored->grids[0];
  for (const ops::Grid& other : stored->grids) {
    grid.range += other.range;
    grid.scale = least(grid.scale, other.scale);
  }
  std::string text = concat(
      std::setprecision(9), std::boolalpha, "quantize: ", applies, " bitwidth: ", stored->bits,
      " fracbits: 0 unsigned_data: ", grid.range.min >= 0, " unsigned_quant: ", grid.low == 0,
      " scale_target: ", grid.scale, " scale_applied: ", grid.scale, " shiftbits: ", grid.shift,
      " offset: ", grid.offset, " min: ", grid.range.min, " max: ", grid.range.max);
  if (stored->grids.size() == 1) return text;
  for (const ops::Grid& channel : stored->grids)
    text += concat(std::setprecision(9), " channel_scale: ", channel.scale);
  return concat(text, " channel_axis: ", stored->axis);
}

}  // namespace

int read_bit_width(const Settings& settings, std::string_view field) {
  const Index bits = settings.integer(field);
  if (bits < 2 || bits > 32)
    settings.place(field).fail(field, " is ", bits, "; it must be from 2 to 32");
  return static_cast<int>(bits);
}

std::optional<StoredGrid> StoredGrid::read(const Settings& entry, const Shape& blob, bool clamps) {
  if (!entry.flag("quantize")) return std::nullopt;
  StoredGrid stored{read_bit_width(entry, "bitwidth")};
  ops::Grid grid =
      ops::GridRule{.bits = stored.bits, .clamps = clamps}.integers(!entry.flag("unsigned_quant"));
  grid.offset = std::rint(entry.within("offset", -FLT_MAX, FLT_MAX));
  grid.range = {entry.number("min"), entry.number("max")};
  grid.shift = static_cast<int>(entry.integer("shiftbits"));

  std::vector<float> scales = entry.numbers("channel_scale");
  if (scales.empty()) {
    scales = {entry.number(entry.has("scale") ? "scale" : "scale_target")};  // 0.16's, or 0.17's
  } else {
    stored.axis = entry.place().blame([&] { return blob.axis(entry.integer("channel_axis")); });
    if (std::ssize(scales) != blob[stored.axis])
      entry.place().fail("there are ", scales.size(), " channel_scale values for axis ",
                         stored.axis, " of a blob of ", blob);
  }
  for (const float scale : scales) {
    if (!std::isnormal(scale) || scale < 0)
      entry.place().fail("a grid's scale is ", scale, "; it must be above 0");
    grid.scale = scale;
    stored.grids.push_back(grid);
  }
  return stored;
}

AxisView StoredGrid::view(const Shape& blob) const {
  return grids.size() > 1 ? TensorType{blob}.around(axis) : AxisView{blob.count(), 1, 1};
}

Array StoredGrid::snapped(Array blob) const {
  const ops::Snap snap{view(blob.shape), grids.data(), blob.values.data(), blob.values.data()};
  for (Index i = 0; i < snap.size(); ++i) snap(i);
  return blob;
}

bool LayerGrids::is_empty() const {
  const auto any = [](const auto& entries) {
    return std::ranges::any_of(entries, [](const auto& entry) { return bool{entry}; });
  };
  return !any(params) && !any(tops) && !any(snaps_bottom);
}

std::string LayerGrids::text() const {
  std::string fields;
  for (std::size_t i = 0; i < bottoms.size(); ++i)
    fields += concat("qparam_in { ", entry_text(bottoms[i], snaps_bottom[i]), " } ");
  for (const auto& entry : params) fields += concat("qparam_w { ", entry_text(entry, true), " } ");
  for (const auto& entry : tops) fields += concat("qparam_out { ", entry_text(entry, true), " } ");
  return fields;
}

}  // namespace caffe
