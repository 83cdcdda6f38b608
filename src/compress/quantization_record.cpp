#include "compress/quantization_record.hpp"

#include <algorithm>
#include <iomanip>

#include "core/tensor.hpp"

namespace caffe {
namespace {

// Prints enough digits for the floats to round-trip exactly.
std::string entry_text(const std::optional<TensorQuantization>& stored, bool applies) {
  if (!stored) return "quantize: false";
  ops::QuantParams qparams = stored->channels[0];
  for (const ops::QuantParams& other : stored->channels) {
    qparams.range += other.range;
    qparams.scale = min(qparams.scale, other.scale);
  }
  std::string text = concat(
      std::setprecision(9), std::boolalpha, "quantize: ", applies, " bitwidth: ", stored->bits,
      " fracbits: 0 unsigned_data: ", qparams.range.min >= 0, " unsigned_quant: ", qparams.low == 0,
      " scale_target: ", qparams.scale, " scale_applied: ", qparams.scale,
      " shiftbits: ", qparams.shift, " offset: ", qparams.zero_point, " min: ", qparams.range.min,
      " max: ", qparams.range.max);
  if (stored->channels.size() == 1) return text;
  for (const ops::QuantParams& channel : stored->channels)
    text += concat(std::setprecision(9), " channel_scale: ", channel.scale);
  return concat(text, " channel_axis: ", stored->axis);
}

}  // namespace

int read_bit_width(const Settings& settings, std::string_view field) {
  const Index bits = settings.integer(field);
  if (bits < 2 || bits > 32)
    settings.location(field).fail(field, " is ", bits, "; it must be from 2 to 32");
  return static_cast<int>(bits);
}

std::optional<TensorQuantization> TensorQuantization::read(const Settings& entry, const Shape& blob,
                                                           bool clamps) {
  if (!entry.flag("quantize")) return std::nullopt;
  TensorQuantization stored{read_bit_width(entry, "bitwidth")};
  ops::QuantParams qparams = ops::QuantScheme{.bits = stored.bits, .clamps = clamps}.integers(
      !entry.flag("unsigned_quant"));
  qparams.zero_point = std::rint(entry.within("offset", -FLT_MAX, FLT_MAX));
  qparams.range = {entry.number("min"), entry.number("max")};
  qparams.shift = static_cast<int>(entry.integer("shiftbits"));

  std::vector<float> scales = entry.numbers("channel_scale");
  if (scales.empty()) {
    scales = {entry.number(entry.has("scale") ? "scale" : "scale_target")};  // 0.16's, or 0.17's
  } else {
    stored.axis =
        entry.location().with_context([&] { return blob.axis(entry.integer("channel_axis")); });
    if (std::ssize(scales) != blob[stored.axis])
      entry.location().fail("there are ", scales.size(), " channel_scale values for axis ",
                            stored.axis, " of a blob of ", blob);
  }
  for (const float scale : scales) {
    if (!std::isnormal(scale) || scale < 0)
      entry.location().fail("a quantization scale is ", scale, "; it must be above 0");
    qparams.scale = scale;
    stored.channels.push_back(qparams);
  }
  return stored;
}

AxisView TensorQuantization::view(const Shape& blob) const {
  return channels.size() > 1 ? TensorType{blob}.around(axis) : AxisView{blob.count(), 1, 1};
}

Array TensorQuantization::fake_quantized(Array blob) const {
  const ops::FakeQuantize fake_quantize{.view = view(blob.shape),
                                        .channels = channels.data(),
                                        .x = blob.values.data(),
                                        .y = blob.values.data()};
  for (Index i = 0; i < fake_quantize.size(); ++i) fake_quantize(i);
  return blob;
}

bool LayerQuantization::is_empty() const {
  const auto any = [](const auto& entries) {
    return std::ranges::any_of(entries, [](const auto& entry) { return bool{entry}; });
  };
  return !any(params) && !any(tops) && !any(quantizes_bottom);
}

std::string LayerQuantization::text() const {
  std::string fields;
  for (std::size_t i = 0; i < bottoms.size(); ++i)
    fields += concat("qparam_in { ", entry_text(bottoms[i], quantizes_bottom[i]), " } ");
  for (const auto& entry : params) fields += concat("qparam_w { ", entry_text(entry, true), " } ");
  for (const auto& entry : tops) fields += concat("qparam_out { ", entry_text(entry, true), " } ");
  return fields;
}

}  // namespace caffe
