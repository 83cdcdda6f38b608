#include "layers/source/transform_settings.hpp"

#include <algorithm>
#include <array>

#include "layers/source/image_settings.hpp"

namespace caffe {
namespace {

constexpr float kLargestAmount = 1e6;
constexpr float kLargestExpansion = 100;
constexpr Index kMostTrials = 100'000;

// In the order of Resizing's enums.
constexpr std::array<std::string_view, 3> kResizeModes = {"WARP", "FIT_SMALL_SIZE",
                                                          "FIT_LARGE_SIZE_AND_PAD"};
constexpr std::array<std::string_view, 5> kInterpolationModes = {"LINEAR", "AREA", "NEAREST",
                                                                 "CUBIC", "LANCZOS4"};
constexpr std::array<std::string_view, 3> kPadModes = {"CONSTANT", "MIRRORED", "REPEAT_NEAREST"};

constexpr std::array<std::pair<const char*, bool Noise::*>, 9> kNoiseFlags{
    {{"decolorize", &Noise::grey},
     {"gauss_blur", &Noise::blur},
     {"hist_eq", &Noise::equalize},
     {"clahe", &Noise::clahe},
     {"erode", &Noise::erode},
     {"posterize", &Noise::posterize},
     {"inverse", &Noise::invert},
     {"convert_to_hsv", &Noise::to_hsv},
     {"convert_to_lab", &Noise::to_lab}}};

template <class Enum>
Enum enum_named(std::span<const std::string_view> names, const std::string& name) {
  return static_cast<Enum>(std::ranges::find(names, name) - names.begin());
}

// The published nets say `prob: 1`, which is what happens.
void warn_unless_certain(const Settings& block) {
  if (block.has("prob") && block.number("prob") != 1)
    block.location("prob").warn("prob has no effect here: the step applies to every image");
}

void require_order(const Settings& block, const std::string& low, const std::string& high) {
  if (block.number(low) <= block.number(high)) return;
  block.location(low).fail(low, " ", block.number(low), " exceeds ", high, " ", block.number(high));
}

Distortion::Jitter read_offset(const Settings& block, const std::string& name) {
  const float delta = block.within(name + "_delta", 0, kLargestAmount);
  return {block.within(name + "_prob", 0, 1), {-delta, delta}};
}

Distortion::Jitter read_factor(const Settings& block, const std::string& name) {
  const Distortion::Jitter jitter{block.within(name + "_prob", 0, 1),
                                  {block.within(name + "_lower", 0, kLargestAmount),
                                   block.within(name + "_upper", 0, kLargestAmount)}};
  if (jitter.probability > 0) require_order(block, name + "_lower", name + "_upper");
  return jitter;
}

Interval read_positive_interval(const Settings& sampler, const std::string& name, float limit) {
  const std::string low = "min_" + name;
  const Interval interval{sampler.within(low, 0, limit), sampler.within("max_" + name, 0, limit)};
  if (interval.low == 0) sampler.location(low).fail(low, " must be above 0");
  require_order(sampler, low, "max_" + name);
  return interval;
}

Interval read_stretch(const Settings& transform, const std::string& direction) {
  const std::string low = direction + "_stretch_lower";
  const std::string high = direction + "_stretch_upper";
  const Interval stretch{transform.within(low, 1 / kLargestExpansion, kLargestExpansion),
                         transform.within(high, 1 / kLargestExpansion, kLargestExpansion)};
  require_order(transform, low, high);
  return stretch;
}

void read_random_sides(const Settings& transform, RandomResize& resize) {
  resize.low = read_side(transform, "img_rand_resize_lower");
  resize.high = read_side(transform, "img_rand_resize_upper");
  if (resize.low > resize.high || (resize.low == 0 && resize.high > 0)) {
    transform.location("img_rand_resize_lower")
        .fail("img_rand_resize_lower is ", resize.low,
              "; it must be from 1 to img_rand_resize_upper, ", resize.high);
  }
  const Interval ratio{transform.within("rand_resize_ratio_lower", 0, kLargestExpansion),
                       transform.within("rand_resize_ratio_upper", 0, kLargestExpansion)};
  if (ratio.low >= 1 && ratio.high > 1) {
    require_order(transform, "rand_resize_ratio_lower", "rand_resize_ratio_upper");
    resize.ratio = ratio;
  } else if (ratio.low > 0 || ratio.high > 0) {
    transform.location("rand_resize_ratio_lower")
        .warn(
            "rand_resize_ratio_lower and rand_resize_ratio_upper have no effect, unless the first ",
            "is at least 1 and the second above 1");
  }
  resize.vertical = read_stretch(transform, "vertical");
}

Interval read_bounds(const Settings& constraint, const std::string& name) {
  const std::string low = "min_" + name;
  const std::string high = "max_" + name;
  Interval bounds;
  if (constraint.has(low)) bounds.low = constraint.number(low);
  if (constraint.has(high)) bounds.high = constraint.number(high);
  if (!(max(bounds.low, 0.0F) <= min(bounds.high, 1.0F)))
    constraint.location().warn("no window can meet ", constraint.print());
  return bounds;
}

WindowSampler read_batch_sampler(const Settings& block) {
  const Settings shape = block.block("sampler");
  WindowSampler sampler{
      .scale = read_positive_interval(shape, "scale", 1),
      .aspect_ratio = read_positive_interval(shape, "aspect_ratio", kLargestAmount),
      .max_trials = min(block.integer("max_trials"), kMostTrials),
      .max_windows = block.has("max_sample") ? block.integer("max_sample") : kMostTrials};
  if (block.integer("max_trials") > kMostTrials)
    block.location("max_trials").warn("max_trials is cut to ", kMostTrials);
  if (const Settings constraint = block.block("sample_constraint"); !constraint.fields().empty()) {
    sampler.constraint = {read_bounds(constraint, "jaccard_overlap"),
                          read_bounds(constraint, "sample_coverage"),
                          read_bounds(constraint, "object_coverage")};
  }
  return sampler;
}

}  // namespace

std::optional<Distortion> read_distort_param(const Settings& transform) {
  if (!transform.has("distort_param")) return std::nullopt;
  const Settings block = transform.block("distort_param");
  return Distortion{.brightness = read_offset(block, "brightness"),
                    .hue = read_offset(block, "hue"),
                    .contrast = read_factor(block, "contrast"),
                    .saturation = read_factor(block, "saturation"),
                    .shuffle_probability = block.within("random_order_prob", 0, 1)};
}

std::optional<Expansion> read_expand_param(const Settings& transform) {
  constexpr float kNegligible = 0.01F;
  if (!transform.has("expand_param")) return std::nullopt;
  const Settings block = transform.block("expand_param");
  const float probability = block.within("prob", 0, 1);
  if (std::abs(block.number("max_expand_ratio") - 1) < kNegligible) return std::nullopt;
  return Expansion{probability, block.within("max_expand_ratio", 1, kLargestExpansion),
                   transform.numbers("mean_value")};
}

std::optional<Resizing> read_resize_param(const Settings& transform) {
  if (!transform.has("resize_param")) return std::nullopt;
  const Settings block = transform.block("resize_param");
  warn_unless_certain(block);
  for (const char* field : {"height", "width"}) block.at_least(field, 1);
  Resizing resizing{read_side(block, "height"), read_side(block, "width"),
                    enum_named<Resizing::Mode>(kResizeModes, block.text("resize_mode"))};
  const std::vector<std::string> names = block.texts("interp_mode");
  if (!names.empty()) resizing.interpolations.clear();
  for (const std::string& name : names)
    resizing.interpolations.push_back(
        enum_named<Resizing::Interpolation>(kInterpolationModes, name));
  if (resizing.mode == Resizing::Mode::kFitAndPad) {
    resizing.border = enum_named<Resizing::Border>(kPadModes, block.text("pad_mode"));
    if (resizing.border == Resizing::Border::kConstant) resizing.fill = block.numbers("pad_value");
  } else if (resizing.mode == Resizing::Mode::kCover) {
    resizing.height_unit = read_side(block, "height_scale");
    resizing.width_unit = read_side(block, "width_scale");
    if ((resizing.height_unit == 0) != (resizing.width_unit == 0))
      block.location().fail("give both height_scale and width_scale, or neither");
  }
  return resizing;
}

std::optional<Noise> read_noise_param(const Settings& transform, bool with_random_part) {
  if (!transform.has("noise_param")) return std::nullopt;
  const Settings block = transform.block("noise_param");
  warn_unless_certain(block);
  Noise noise;
  for (const auto& [field, flag] : kNoiseFlags) noise.*flag = block.flag(field);
  if (block.number("jpeg") > 0)
    noise.jpeg_quality = max(static_cast<int>(block.within("jpeg", 0, 100)), 1);
  if (with_random_part && block.flag("saltpepper")) {
    const Settings speckles = block.block("saltpepper_param");
    noise.speckle_fraction = speckles.within("fraction", 0, 1);
    noise.speckle_colour = speckles.numbers("value");
  }
  return noise;
}

std::optional<Rotation> read_rotation(const Settings& transform) {
  const float degrees = transform.within("max_rotation", 0, 180);
  if (degrees == 0) return std::nullopt;
  return Rotation{transform.within("rotation_prob", 0, 1), degrees};
}

std::optional<RandomResize> read_random_resize(const Settings& transform, bool only_width) {
  RandomResize resize{.horizontal = read_stretch(transform, "horizontal")};
  if (!only_width) read_random_sides(transform, resize);
  const auto stretches = [](const Interval& factor) { return factor.low != 1 || factor.high != 1; };
  if (resize.low == 0 && !resize.ratio && !stretches(resize.vertical) &&
      !stretches(resize.horizontal))
    return std::nullopt;
  const auto interpolation = [&](std::string_view field) {  // in OpenCV's order
    return static_cast<int>(
        transform.choice(field, {"INTER_NEAREST", "INTER_LINEAR", "INTER_CUBIC", "INTER_AREA"}));
  };
  resize.enlarges = transform.flag("allow_upscale");
  resize.shrinking = interpolation("interpolation_algo_down");
  resize.enlarging = interpolation("interpolation_algo_up");
  for (const auto& [field, factor] : {std::pair{"vertical_stretch_upper", resize.vertical},
                                      {"horizontal_stretch_upper", resize.horizontal}}) {
    if (!resize.enlarges && resize.low == 0 && factor.high > 1)
      transform.location(field).warn(field, " is above 1, which needs allow_upscale: true");
  }
  return resize;
}

EmitRule read_emit_constraint(const Settings& transform) {
  if (!transform.has("emit_constraint")) return {};
  const Settings block = transform.block("emit_constraint");
  if (block.text("emit_type") == "CENTER") return {EmitRule::Kind::kCentre};
  return {EmitRule::Kind::kOverlap, block.within("emit_overlap", 0, 1)};
}

std::vector<WindowSampler> read_batch_samplers(const Settings& annotated_data) {
  std::vector<WindowSampler> samplers;
  for (const Settings& block : annotated_data.blocks("batch_sampler")) {
    if (block.flag("use_original_image")) samplers.push_back(read_batch_sampler(block));
  }
  return samplers;
}

std::string print_resize_param(const Resizing& resizing) {
  std::string text = concat(
      "resize_mode: ", kResizeModes.at(static_cast<int>(resizing.mode)),
      " height: ", resizing.height, " width: ", resizing.width,
      " interp_mode: ", kInterpolationModes.at(static_cast<int>(resizing.interpolations[0])));
  if (resizing.mode == Resizing::Mode::kFitAndPad)
    text += concat(" pad_mode: ", kPadModes.at(static_cast<int>(resizing.border)));
  for (const float value : resizing.fill) text += concat(" pad_value: ", value);
  if (resizing.height_unit > 0)
    text += concat(" height_scale: ", resizing.height_unit, " width_scale: ", resizing.width_unit);
  return concat("resize_param { ", text, " }");
}

std::string print_noise_param(const Noise& noise) {
  std::string text;
  for (const auto& [field, flag] : kNoiseFlags) {
    if (noise.*flag) text += concat(field, ": true ");
  }
  if (noise.jpeg_quality > 0) text += concat("jpeg: ", noise.jpeg_quality, " ");
  return concat("noise_param { ", text, "}");
}

}  // namespace caffe
