#include "layers/detection/candidates.hpp"
#include "layers/implement.hpp"
#include "ops/detection.hpp"

namespace caffe {

/// SSD's default boxes for each cell of a feature map (bottom 0) over an image (bottom 1). Channel
/// 0 of the top has their corners, and channel 1 their variances.
class PriorBoxLayer final : public Layer, public OnnxExportable {
 public:
  explicit PriorBoxLayer(const LayerSetup& setup)
      : Layer({.bottoms = {2, 2}, .differentiable = false}) {
    const Settings settings = setup.block("prior_box_param");
    sizes_ = read_sizes(settings);
    on_device_ = constant_tensor(setup.device, sizes_);
    variance_ = settings.numbers("variance");
    if (variance_.size() < 2) variance_.assign(4, variance_.empty() ? 0.1F : variance_[0]);
    if (variance_.size() != 4)
      settings.location("variance")
          .fail("there are ", variance_.size(), " variance values; give 1 or 4");
    for (const int axis : {0, 1}) {
      const std::string suffix = axis == 0 ? "_h" : "_w";
      image_[axis] = static_cast<float>(
          settings.integer(settings.has("img" + suffix) ? "img" + suffix : "img_size"));
      step_[axis] = settings.number(settings.has("step" + suffix) ? "step" + suffix : "step");
    }
    offset_ = settings.number("offset");
    clip_ = settings.flag("clip");
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    for (const Shape& shape : bottoms) require_images(shape);
    return {{1, 2, bottoms[0].count(2, 4) * kinds() * 4}};
  }

  void forward(const Call& call) override {
    const Shape& map = call.bottoms[0].shape;
    const auto image = [&](int axis) {
      return image_[axis] > 0 ? image_[axis] : static_cast<float>(call.bottoms[1].shape[2 + axis]);
    };
    const auto step = [&](int axis) {
      return step_[axis] > 0 ? step_[axis] : image(axis) / static_cast<float>(map[2 + axis]);
    };
    call.device.run(
        ops::MakePriors{.rows = map[2],
                        .columns = map[3],
                        .kinds = kinds(),
                        .sizes = on_device_.data(),
                        .image_height = image(0),
                        .image_width = image(1),
                        .row_step = step(0),
                        .column_step = step(1),
                        .offset = offset_,
                        .clip = clip_,
                        .variance = {variance_[0], variance_[1], variance_[2], variance_[3]},
                        .priors = boxes_in(call.tops[0])});
  }

  Role role(std::size_t /*bottom*/) const override { return Role::kShapeOnly; }

  // The boxes, [row][column][kind][corner], are the sum of one term for each spatial axis.
  Names to_onnx(OnnxBuilder& onnx) const override {
    Names terms;
    for (const int axis : {0, 1}) {
      const auto size_of = [&](const Name& x) {
        return onnx.to_float(onnx("Squeeze", {onnx.sizes(x, 2 + axis, 3 + axis)}));
      };
      const Name cells = size_of(onnx.bottoms[0]);
      const Name image = image_[axis] > 0 ? onnx.number(image_[axis]) : size_of(onnx.bottoms[1]);
      const Name step = step_[axis] > 0 ? onnx.number(step_[axis]) : onnx("Div", {image, cells});
      const Name centres = onnx(
          "Mul",
          {onnx.affine(onnx("Range", {onnx.number(0), cells, onnx.number(1)}), 1, offset_), step});
      Array reach{{kinds(), 4}};
      for (Index i = 0; i < 4 * kinds(); ++i)
        reach.values.push_back(sizes_[i / 4 * 2 + i % 2] / (i % 4 < 2 ? -2.0F : 2.0F));
      const Name corners =
          onnx("Add", {onnx.reshape(centres, axis == 0 ? std::vector<Index>{-1, 1, 1, 1}
                                                       : std::vector<Index>{-1, 1, 1}),
                       onnx.floats(reach)});
      const auto along = static_cast<float>(axis);
      terms.push_back(onnx("Mul", {onnx("Div", {corners, image}),
                                   onnx.floats({{4}, {along, 1 - along, along, 1 - along}})}));
    }
    Name boxes = onnx("Add", terms);
    if (clip_) boxes = onnx("Clip", {boxes, onnx.number(0), onnx.number(1)});
    const Name variances = onnx("Expand", {onnx.floats({{4}, variance_}), onnx("Shape", {boxes})});
    return {onnx.join({onnx.reshape(boxes, {1, 1, -1}), onnx.reshape(variances, {1, 1, -1})}, 1)};
  }

 private:
  static std::vector<float> read_ratios(const Settings& settings) {
    std::vector<float> ratios{1};
    for (const float ratio : settings.numbers("aspect_ratio")) {
      if (!(ratio > 0))
        settings.location("aspect_ratio").fail("aspect_ratio ", ratio, " is not above 0");
      if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; }))
        continue;
      ratios.push_back(ratio);
      if (settings.flag("flip")) ratios.push_back(1 / ratio);
    }
    settings.skip("flip");
    return {ratios.begin() + 1, ratios.end()};
  }

  // caffe-jacinto truncates both sizes to whole pixels, and its published nets were
  // trained that way.
  static std::vector<float> read_sizes(const Settings& settings) {
    const std::vector<float> smallest = settings.numbers("min_size");
    const std::vector<float> largest = settings.numbers("max_size");
    if (smallest.empty()) settings.location().fail("min_size is missing");
    if (!largest.empty() && largest.size() != smallest.size())
      settings.location("max_size").fail("give one max_size for each min_size, or none");
    std::vector<float> sizes;
    for (std::size_t i = 0; i < smallest.size(); ++i) {
      const float side = std::trunc(smallest[i]);
      if (!(side > 0) || (!largest.empty() && largest[i] <= smallest[i]))
        settings.location("min_size").fail("min_size must be at least 1, and below max_size");
      sizes.insert(sizes.end(), 2, side);
      if (!largest.empty()) sizes.insert(sizes.end(), 2, std::sqrt(side * std::trunc(largest[i])));
      for (const float ratio : read_ratios(settings))
        sizes.insert(sizes.end(), {side * std::sqrt(ratio), side / std::sqrt(ratio)});
    }
    return sizes;
  }

  Index kinds() const { return std::ssize(sizes_) / 2; }

  std::vector<float> sizes_, variance_;  // a width and a height for each kind; four values
  OwnedTensor on_device_;
  std::array<float, 2> image_{}, step_{};  // rows, then columns; 0 means computed from the bottoms
  float offset_;
  bool clip_;
};

template LayerPointer create<PriorBoxLayer>(const LayerSetup&);

}  // namespace caffe
