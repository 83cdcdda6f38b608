#include "layers/dialect_rewrites.hpp"
#include "layers/spatial/resizing_layer.hpp"

namespace caffe {

/// Resizes images as ONNX's Resize does: by two scales, to a height and a width, or to the size of
/// bottom 1.
class ResizeLayer final : public ResizingLayer, public OnnxExportable, public DialectExportable {
 public:
  explicit ResizeLayer(const LayerSetup& setup) : ResizingLayer(Traits{.bottoms = {1, 2}}) {
    const Settings settings = setup.block("resize_param");
    read_sampling(settings);
    const auto has_both = [&](std::string_view first, std::string_view second) {
      if (settings.has(first) != settings.has(second))
        settings.location().fail("it needs both ", first, " and ", second, ", or neither");
      return settings.has(first);
    };
    if (has_both("scale_h", "scale_w"))
      scales_ = {settings.within("scale_h", 1 / kMaxScale, kMaxScale),
                 settings.within("scale_w", 1 / kMaxScale, kMaxScale)};
    if (has_both("height", "width"))
      size_ = {settings.at_least("height", 1), settings.at_least("width", 1)};
    const std::array ways{!scales_.empty(), !size_.empty(), setup.spec.bottoms.size() > 1};
    if (std::ranges::count(ways, true) != 1) {
      settings.location().fail(
          "it needs exactly one of scale_h and scale_w, height and width, or a second bottom");
    }
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    for (const Shape& bottom : bottoms) require_images(bottom);
    Shape y = bottoms[0];
    for (const int i : {0, 1}) {
      const Index length = bottoms.back()[2 + i];
      // The product is rounded to a float first, so that 0.7 of 10 is 7.
      const Index scaled =
          scales_.empty() ? length : static_cast<Index>(scales_[i] * static_cast<float>(length));
      y = y.with(2 + i, size_.empty() ? scaled : size_[i]);
    }
    if (y.count(2, 4) == 0 || bottoms[0].count(2, 4) == 0)
      fail("it cannot resize ", bottoms[0], " to ", y, ", since one has no pixels");
    return {y};
  }

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob& x = target.bottoms[0];
    const Shape& y = target.top;
    const auto weights = [&](int axis) {
      return std::bind_front(&ops::Stretch::weight, stretch(x.shape, y, axis));
    };
    target.replace_with(repeats_pixels()
                            ? rewrite::enlarge(target, x, y[2] / x.shape[2], y[3] / x.shape[3])
                            : rewrite::resample(target, x, y, {weights(2), weights(3)}));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    constexpr std::array kModes = {"nearest", "linear", "cubic"};
    constexpr std::array kCoordinates = {"half_pixel", "pytorch_half_pixel", "align_corners",
                                         "asymmetric"};
    constexpr std::array kRoundings = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
    const OnnxBuilder::Attributes attributes{
        {"mode", kModes[static_cast<int>(sampling_.filter)]},
        {"coordinate_transformation_mode", kCoordinates[static_cast<int>(sampling_.coordinates)]},
        {"nearest_mode", kRoundings[static_cast<int>(sampling_.rounding)]},
        {"cubic_coeff_a", sampling_.cubic_coefficient}};
    const Name& x = onnx.bottoms[0];
    if (!scales_.empty())
      return {
          onnx("Resize", {x, "", onnx.floats({{4}, {1, 1, scales_[0], scales_[1]}})}, attributes)};
    const Name size = size_.empty() ? onnx.sizes(onnx.bottoms[1], 2, 4) : onnx.list(size_);
    return {onnx("Resize", {x, "", "", onnx.join({onnx.sizes(x, 0, 2), size})}, attributes)};
  }

 private:
  using Sampling = ops::Sampling;
  static constexpr float kMaxScale = 65536;

  void read_sampling(const Settings& settings) {
    sampling_.filter =
        static_cast<Sampling::Filter>(settings.choice("mode", {"NEAREST", "LINEAR", "CUBIC"}));
    sampling_.coordinates = static_cast<Sampling::Coordinates>(settings.choice(
        "coordinates", {"HALF_PIXEL", "PYTORCH_HALF_PIXEL", "ALIGN_CORNERS", "ASYMMETRIC"}));
    if (sampling_.filter == Sampling::Filter::kNearest) {
      sampling_.rounding = static_cast<Sampling::Rounding>(settings.choice(
          "rounding", {"ROUND_PREFER_FLOOR", "ROUND_PREFER_CEIL", "FLOOR", "CEIL"}));
    }
    if (sampling_.filter == Sampling::Filter::kCubic)
      sampling_.cubic_coefficient = settings.number("cubic_coefficient");
  }

  // Whether it does at every image size.
  bool repeats_pixels() const {
    using enum Sampling::Coordinates;
    using enum Sampling::Rounding;
    const auto [filter, coordinates, rounding, cubic_coefficient] = sampling_;
    const auto is_whole = [](float scale) { return scale == std::floor(scale); };
    if (filter != Sampling::Filter::kNearest || scales_.empty() ||
        !std::ranges::all_of(scales_, is_whole))
      return false;
    if (coordinates == kAsymmetric) return rounding == kFloor;
    return coordinates != kAlignCorners && (rounding == kHalfDown || rounding == kHalfUp);
  }

  // Scales that change neither size leave the image as it is, in onnxruntime and PyTorch alike.
  ops::Stretch stretch(const Shape& x, const Shape& y, int axis) const override {
    return {0, x[axis], y[axis], sampling_, scales_.empty() || x == y ? 0 : scales_[axis - 2]};
  }

  Sampling sampling_;
  std::vector<float> scales_;
  std::vector<Index> size_;
};

template LayerPointer create<ResizeLayer>(const LayerSetup&);

}  // namespace caffe
