// The settings of the transforms in transforms.hpp.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "core/random.hpp"

namespace caffe {

/// The label that padding gets.
constexpr int kVoidLabel = 255;

/// Both ends are included.
struct Interval {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool contains(float value) const { return value >= low && value <= high; }
  float draw(Random random, Index i) const { return low + (high - low) * random.uniform(i); }
};

struct Distortion {
  struct Jitter {
    float probability = 0;
    Interval amount;
  };
  Jitter brightness, hue;       ///< these are added
  Jitter contrast, saturation;  ///< these multiply
  float shuffle_probability = 0;
};

/// Puts the image somewhere on a larger canvas.
struct Expansion {
  float probability = 1, max_ratio = 1;
  std::vector<float> fill;  ///< none for black, one value, or one for each channel
};

/// Proposes random windows, and accepts those that overlap some object as required.
struct WindowSampler {
  struct Constraint {
    Interval iou, window_coverage, object_coverage;
  };
  Interval scale{1, 1}, aspect_ratio{1, 1};
  std::optional<Constraint> constraint;
  Index max_trials = 1, max_windows = 1;
};

/// Which objects stay with a window. Those that have no area in it never do.
struct EmitRule {
  enum class Kind { kAll, kCentre, kOverlap };
  Kind kind = Kind::kAll;
  float overlap = 0;  ///< for kOverlap: more than this share of the object must be inside
};

struct Resizing {
  enum class Mode { kStretch, kCover, kFitAndPad };
  enum class Interpolation { kLinear, kArea, kNearest, kCubic, kLanczos };
  enum class Border { kConstant, kReflect, kReplicate };

  int height = 0, width = 0;
  Mode mode = Mode::kStretch;
  std::vector<Interpolation> interpolations = {Interpolation::kLinear};  ///< one is drawn
  Border border = Border::kConstant;
  std::vector<float> fill;  ///< as for an Expansion
  /// For kCover: if set, boxes are in these units of pixels, and not in fractions of the image.
  int height_unit = 0, width_unit = 0;
};

/// Turns the image about its centre, within its own bounds.
struct Rotation {
  float probability = 1, max_degrees = 0;
  std::vector<float> fill;  ///< as for an Expansion
  int void_label = kVoidLabel;
  bool interpolates = true;
};

/// In the order in which they apply.
struct Noise {
  bool grey = false, blur = false, equalize = false, clahe = false;
  int jpeg_quality = 0;  ///< 0 for off
  bool erode = false, posterize = false, invert = false;
  float speckle_fraction = 0;
  std::vector<float> speckle_colour;
  bool to_hsv = false, to_lab = false;
};

}  // namespace caffe
