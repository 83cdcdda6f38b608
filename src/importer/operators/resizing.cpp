// Resize, and Upsample, its form before operator set 10.
#include <algorithm>
#include <cmath>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

// The size of the result, which is given either by factors or in pixels.
struct Target {
  explicit Target(Operation& op) : shape(op.input(0).shape()), scales(shape.rank(), 1) {
    const bool is_old = op.operator_set() < 11;
    const Indices axes =
        op.axes("axes", SIZE_MAX, shape.rank()).value_or(counting(0, shape.rank()));
    const std::optional<Constant> factors = op.argument("scales", is_old ? 1 : 2);
    has_factors = factors && factors->count() > 0;
    const Constant given = has_factors ? *factors : op.constant(3, "size");
    if (given.count() != std::ssize(axes))
      fail("it has ", given.count(), " scales or sizes for ", axes.size(), " axes");
    for (int i = 0; i < std::ssize(axes); ++i) {
      const auto axis = static_cast<int>(axes[i]);
      const auto before = static_cast<float>(shape[axis]);
      const auto value = static_cast<float>(given[i]);
      if (!(value > 0)) fail("it has a scale or size of ", value, "; each must be above 0");
      scales[axis] = has_factors ? value : value / before;
      shape = shape.with(axis, to_index(has_factors ? before * value : given[i]));
    }
  }

  Shape shape;
  std::vector<float> scales;
  bool has_factors;
};

Block read_method(Operation& op, bool shrinks) {
  const bool is_old = op.operator_set() < 11;
  std::string mode = op.text("mode", "nearest");
  std::string coordinates =
      op.text("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
  std::string rounding = op.text("nearest_mode", !is_old   ? "round_prefer_floor"
                                                 : shrinks ? "ceil"
                                                           : "floor");
  const double coefficient = op.real("cubic_coeff_a", -0.75);
  op.ignore({"extrapolation_value"});  // for tf_crop_and_resize
  if (mode == "bilinear") mode = "linear";
  if (coordinates == "tf_half_pixel_for_nn" && mode == "nearest" && rounding == "floor")
    std::tie(coordinates, rounding) = std::pair("half_pixel", "round_prefer_ceil");
  const auto require = [](const std::string& value, std::initializer_list<std::string> known) {
    if (std::ranges::count(known, value) == 0) refuse(quote(value), " is not supported");
    return upper_case(value);
  };
  if (op.flag("antialias") && mode != "nearest" && (shrinks || mode == "cubic"))
    refuse("antialiasing is not supported");
  if (op.flag("exclude_outside") && mode == "cubic") refuse("exclude_outside is not supported");
  require(op.text("keep_aspect_ratio_policy", "stretch"), {"stretch"});

  Block block("resize_param");
  block("mode", require(mode, {"nearest", "linear", "cubic"}));
  block("coordinates",
        require(coordinates, {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"}));
  if (mode == "nearest")
    block("rounding",
          require(rounding, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  if (mode == "cubic") block("cubic_coefficient", coefficient, -0.75);
  return block;
}

// A size in pixels mostly follows the input's. It is written so that it still does: as the size of
// an earlier blob, or as a factor.
Blob resize_to_size(Operation& op, Blob x, const Shape& shape, const Operand* other, Block block) {
  const bool is_known = other != nullptr && other->rank() == 4 && x.other_shape();
  const Shape& other_shape = is_known ? other->shape() : shape;
  const Shape& other_input = is_known ? *x.other_shape() : x.shape();
  const auto factor = [&](int axis) -> std::optional<float> {
    const Index in = x.shape()[axis];
    const Index out = shape[axis];
    const bool is_exact = out % in == 0 || (in % out == 0 && std::has_single_bit<size_t>(in / out));
    if (!is_exact || out * other_input[axis] != in * other_shape[axis]) return std::nullopt;
    return static_cast<float>(out) / static_cast<float>(in);
  };
  if (const std::optional<Blob> reference = find_size_reference(op, shape, other_shape))
    return op.add({"Resize", {x, *reference}, block});
  if (factor(2) && factor(3))
    return op.add({"Resize", {x}, block("scale_h", *factor(2))("scale_w", *factor(3))});
  return op.add({"Resize", {x}, block("height", shape[2])("width", shape[3])});
}

Operands translate_resize(Operation& op) {
  const Target target(op);
  const Operand x = op.blob(op.input(0));
  if (x.rank() < 3) refuse("only spatial axes can be resized");
  const auto& scales = target.scales;
  const bool shrinks = std::ranges::min(scales) < 1;
  const Block method = read_method(op, shrinks);
  if (op.operator_set() < 11 && op.text("mode", "nearest") == "nearest" && shrinks &&
      std::ranges::max(scales) > 1)
    refuse("in this operator set, it cannot shrink one axis and enlarge another");
  // The axes of the model's tensor that are the image's rows and columns; -1 for none.
  const auto resized = [&](Blob image, int rows, int columns, const Operand* other = nullptr) {
    if (target.has_factors)
      return op.add(
          {"Resize",
           {image},
           Block(method)("scale_h", scales[rows])("scale_w", columns < 0 ? 1 : scales[columns])});
    const Shape shape = image.shape().with(2, target.shape[rows]);
    return resize_to_size(op, image, columns < 0 ? shape : shape.with(3, target.shape[columns]),
                          other, method);
  };
  if (x.rank() == 4 && scales[0] == 1 && scales[1] != 1 && scales[3] == 1)
    return {channels_last(op, resized(channels_first(op, x).blob, 1, 2))};
  if (scales[0] != 1 || scales[1] != 1) refuse("only spatial axes can be resized");
  if (x.rank() == 4) return {resized(x.blob, 2, 3, op.other_output())};
  return {along_each_axis(op, x, [&](Blob image, int axis) { return resized(image, axis, -1); })};
}

}  // namespace

std::optional<Blob> find_size_reference(const Operation& op, const Shape& shape,
                                        const std::optional<Shape>& other_shape) {
  const auto has_size = [](const std::optional<Shape>& image, const std::optional<Shape>& like) {
    return image && like && image->rank() == 4 && image->slice(2, 4) == like->slice(2, 4);
  };
  for (std::size_t i = op.draft().layers().size(); i-- > 0;) {
    const Blob blob{&op.draft().layers()[i]};
    const bool is_image = !blob.is("Permute") && !is_view(blob) && !blob.is("Parameter");
    if (is_image && has_size(blob.shape(), shape) &&
        has_size(blob.other_shape().value_or(blob.shape()), other_shape))
      return blob;
  }
  return std::nullopt;
}

Operators resizing_operators() {
  return {{"Resize", translate_resize}, {"Upsample", translate_resize}};
}

}  // namespace caffe::importer
