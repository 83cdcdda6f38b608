#include "layers/dialect_builder.hpp"

#include <algorithm>

#include "format/settings.hpp"
#include "layers/spatial/pool_op.hpp"

namespace caffe {
namespace {

using Fields = std::vector<std::string>;

Fields window_fields(const ops::Window& rows, const ops::Window& columns) {
  Fields fields;
  const auto add = [&](const char* both, const char* stem, Index h, Index w, Index usual) {
    if (h != w) {
      fields.insert(fields.end(), {concat(stem, "_h: ", h), concat(stem, "_w: ", w)});
    } else if (h != usual) {
      fields.push_back(concat(both, ": ", h));
    }
  };
  add("kernel_size", "kernel", rows.kernel, columns.kernel, 0);
  add("stride", "stride", rows.stride, columns.stride, 1);
  add("pad", "pad", rows.pad, columns.pad, 0);
  return fields;
}

Fields filter_fields(Index outputs, Index groups, const ops::Window& rows,
                     const ops::Window& columns) {
  Fields fields = window_fields(rows, columns);
  fields.insert(fields.begin(), {concat("num_output: ", outputs), "bias_term: false"});
  if (groups > 1) fields.push_back(concat("group: ", groups));
  return fields;
}

}  // namespace

void ExportedLayer::set(const std::string& block, const std::string& field,
                        const std::string& value) {
  unset(block, field);
  blocks[block].push_back(concat(field, ": ", value));
}

void ExportedLayer::unset(const std::string& block, const std::string& field) {
  std::erase_if(blocks[block],
                [&](const std::string& line) { return line.starts_with(field + ":"); });
}

std::string ExportedLayer::prototxt() const {
  std::string lines = concat("layer {\n  name: ", prototxt_string(weights.name), "\n  type: \"",
                             weights.type, "\"\n");
  for (const std::string& bottom : weights.bottoms)
    lines += concat("  bottom: ", prototxt_string(bottom), '\n');
  for (const std::string& top : weights.tops)
    lines += concat("  top: ", prototxt_string(top), '\n');
  if (trains) lines += "  phase: TRAIN\n";
  for (const auto& [block, fields] : blocks) {
    if (!fields.empty())
      lines += concat("  ", block, " {\n    ", join(fields, "\n    "), "\n  }\n");
  }
  return lines + "}\n";
}

Array tabulate(const Shape& shape, const DialectBuilder::Entry& entry) {
  Array array{shape, std::vector<float>(shape.count())};
  const Index columns = shape.count(1, shape.rank());
  for (Index i = 0; i < shape.count(); ++i)
    array.values[i] = static_cast<float>(entry(i / columns, i % columns));
  return array;
}

std::string DialectBuilder::new_name(const std::string& type) {
  const std::string first = concat(stem_, '/', lower_case(type));
  std::string name = first;
  for (int copy = 2; !names_.insert(name).second; ++copy) name = concat(first, copy);
  return name;
}

ExportedBlob DialectBuilder::add(const std::string& type, const std::vector<Blob>& bottoms,
                                 const Shape& top, const std::string& block, Fields fields,
                                 std::vector<Array> blobs) {
  const std::string name = new_name(type);
  ExportedLayer& layer = built.emplace_back();
  layer.weights = {.name = name, .type = type, .tops = {name}, .blobs = std::move(blobs)};
  for (const Blob& bottom : bottoms) layer.weights.bottoms.push_back(bottom.name);
  layer.blocks[block] = std::move(fields);
  return {name, top, std::ranges::all_of(bottoms, &Blob::is_constant)};
}

void DialectBuilder::fix_size(int axis) {
  fixes_batch_size |= axis == 0;
  fixes_image_size |= axis > 1;
}

// ---- Element by element

ExportedBlob DialectBuilder::relu(const Blob& x, float slope) {
  return add("ReLU", {x}, x.shape, "relu_param",
             slope != 0 ? Fields{"negative_slope: " + exactly(slope)} : Fields());
}

ExportedBlob DialectBuilder::power(const Blob& x, float scale, float shift, float exponent) {
  Fields fields;
  if (exponent != 1) fields.push_back("power: " + exactly(exponent));
  if (scale != 1) fields.push_back("scale: " + exactly(scale));
  if (shift != 0) fields.push_back("shift: " + exactly(shift));
  return fields.empty() ? x : add("Power", {x}, x.shape, "power_param", fields);
}

ExportedBlob DialectBuilder::eltwise(const std::string& operation, const Blob& a, const Blob& b) {
  return add("Eltwise", {a, b}, a.shape, "eltwise_param", {"operation: " + operation});
}

ExportedBlob DialectBuilder::difference(const Blob& a, const Blob& b) {
  return add("Eltwise", {a, b}, a.shape, "eltwise_param", {"coeff: 1", "coeff: -1"});
}

ExportedBlob DialectBuilder::scale(const Blob& x, int axis, const Blob& factors) {
  return add("Scale", {x, factors}, x.shape, "scale_param", {concat("axis: ", axis)});
}

ExportedBlob DialectBuilder::bias(const Blob& x, int axis, const Blob& terms) {
  return add("Bias", {x, terms}, x.shape, "bias_param", {concat("axis: ", axis)});
}

ExportedBlob DialectBuilder::scale(const Blob& x, int axis, const Array& factors,
                                   const std::optional<Array>& terms) {
  for (int i = 0; i < factors.shape.rank(); ++i) fix_size(axis + i);
  Fields fields{concat("axis: ", axis), concat("num_axes: ", factors.shape.rank())};
  std::vector<Array> blobs{factors};
  if (terms) {
    fields.emplace_back("bias_term: true");
    blobs.push_back(*terms);
  }
  return add("Scale", {x}, x.shape, "scale_param", fields, blobs);
}

// ---- Linear layers and pooling

ExportedBlob DialectBuilder::convolution(const Blob& x, const Array& weights, ops::Window rows,
                                         ops::Window columns) {
  const auto size = [&](int axis, const ops::Window& w) {
    return (x.shape[axis] + 2 * w.pad - w.kernel) / w.stride + 1;
  };
  const Shape y{x.shape[0], weights.shape[0], size(2, rows), size(3, columns)};
  return add("Convolution", {x}, y, "convolution_param",
             filter_fields(y[1], x.shape[1] / weights.shape[1], rows, columns), {weights});
}

ExportedBlob DialectBuilder::deconvolution(const Blob& x, const Array& weights, ops::Window rows,
                                           ops::Window columns, Index groups) {
  const auto size = [&](int axis, const ops::Window& w) {
    return (x.shape[axis] - 1) * w.stride + w.kernel - 2 * w.pad;
  };
  const Shape y{x.shape[0], weights.shape[1] * groups, size(2, rows), size(3, columns)};
  return add("Deconvolution", {x}, y, "convolution_param",
             filter_fields(y[1], groups, rows, columns), {weights});
}

ExportedBlob DialectBuilder::inner_product(const Blob& x, Index outputs, const Entry& weight) {
  const int axis = x.shape.rank() - 1;
  fix_size(axis);
  return add("InnerProduct", {x}, x.shape.with(axis, outputs), "inner_product_param",
             {concat("num_output: ", outputs), "bias_term: false", concat("axis: ", axis)},
             {tabulate({outputs, x.shape[axis]}, weight)});
}

ExportedBlob DialectBuilder::pooling(const std::string& method, const Blob& x, ops::Window rows,
                                     ops::Window columns) {
  const PoolingWindow window{
      {rows.kernel, columns.kernel}, {rows.stride, columns.stride}, {rows.pad, columns.pad}};
  const ImageView y = window.over({x.shape}).y();
  Fields fields = window_fields(rows, columns);
  fields.insert(fields.begin(), "pool: " + method);
  return add("Pooling", {x}, {y.images, y.channels, y.rows, y.columns}, "pooling_param", fields);
}

ExportedBlob DialectBuilder::global_pooling(const std::string& method, const Blob& x) {
  return add("Pooling", {x}, x.shape.with(2, 1).with(3, 1), "pooling_param",
             {"pool: " + method, "global_pooling: true"});
}

// ---- Shapes

ExportedBlob DialectBuilder::reshape(const Blob& x, const Shape& shape) {
  if (shape == x.shape) return x;
  fixes_image_size |= x.shape.count(min(2, x.shape.rank()), x.shape.rank()) > 1;
  std::string dims;
  for (int axis = 0; axis < shape.rank(); ++axis)
    dims += concat("dim: ", axis == 0 ? -1 : shape[axis], ' ');
  return add("Reshape", {x}, shape, "reshape_param", {concat("shape { ", dims, '}')});
}

ExportedBlob DialectBuilder::tile(const Blob& x, int axis, Index tiles) {
  return add("Tile", {x}, x.shape.with(axis, x.shape[axis] * tiles), "tile_param",
             {concat("axis: ", axis), concat("tiles: ", tiles)});
}

ExportedBlob DialectBuilder::crop(const Blob& x, const Blob& model, Index top, Index left) {
  return add("Crop", {x, model}, x.shape.with(2, model.shape[2]).with(3, model.shape[3]),
             "crop_param", {"axis: 2", concat("offset: ", top), concat("offset: ", left)});
}

ExportedBlob DialectBuilder::slice(const Blob& x, int axis, Index begin, Index end) {
  fix_size(axis);
  if (end - begin == x.shape[axis]) return x;
  Fields fields{concat("axis: ", axis)};
  if (begin > 0) fields.push_back(concat("slice_point: ", begin));
  if (end < x.shape[axis]) fields.push_back(concat("slice_point: ", end));
  Blob part = add("Slice", {x}, x.shape.with(axis, end - begin), "slice_param", fields);
  std::vector<std::string>& tops = built.back().weights.tops;
  std::vector<std::string> unused;
  if (begin > 0) tops.insert(tops.begin(), unused.emplace_back(new_name("before")));
  if (end < x.shape[axis]) tops.push_back(unused.emplace_back(new_name("after")));
  built.push_back({{.name = new_name("Silence"), .type = "Silence", .bottoms = unused}});
  return part;
}

}  // namespace caffe
