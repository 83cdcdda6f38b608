// What an image layer does to its samples. Each layer reads this from its own settings.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "caffe/array.hpp"
#include "core/frame.hpp"
#include "data/pixels.hpp"
#include "data/transforms/config.hpp"

namespace caffe {

/// A strided window of the label map. Each pair is (rows, columns).
struct LabelSlice {
  std::array<int, 2> size, stride, offset;
};

/// NVCaffe's random resizing.
struct RandomResize {
  int low = 0, high = 0;          ///< of the short side; 0 keeps it
  std::optional<Interval> ratio;  ///< of the long side to the short one
  Interval vertical{1, 1}, horizontal{1, 1};
  bool enlarges = false;             ///< beyond what the crop needs
  int shrinking = 0, enlarging = 0;  ///< OpenCV's interpolations
};

/// The steps that change a sample's geometry, in the order in which they apply. 0 means off.
struct Geometry {
  int height = 0, width = 0;
  int short_side = 0;
  int line_height = 0;  ///< with the width in proportion
  int size_min = 0, size_max = 0;
  std::optional<RandomResize> random_resize;
  float scale_probability = 0, scale_min = 1, scale_max = 1;
  std::vector<float> scale_factors;  ///< one is drawn for each sample

  /// kMean adds the mean values below and to the right. The others add to all sides.
  enum class Padding { kNone, kZero, kReflect, kMean };
  Padding padding = Padding::kNone;  ///< for an image smaller than the crop
  int void_label = kVoidLabel;

  int crop = 0;
  int crop_width = 0;  ///< if it is not square
  bool random_crop = false;
  bool mirror = false, vertical_flip = false;
  int classes = 0;  ///< labels of this value or more become the void label
  std::optional<LabelSlice> label_slice;
  int label_divisor = 1;  ///< of the label map's sides
  Framing framing;        ///< if set, it pads the image by reflection, but not its label map

  int crop_columns() const { return crop_width > 0 ? crop_width : crop; }
};

/// The steps of transforms.hpp, in the order in which they apply: after the Geometry's `size_max`,
/// and before its `random_resize`.
struct Transforms {
  std::optional<Distortion> distortion;
  std::optional<Expansion> expansion;
  std::vector<WindowSampler> samplers;
  std::optional<Resizing> resizing;
  std::optional<Noise> noise;
  std::optional<Rotation> rotation;
  EmitRule emit;  ///< for the Geometry's crop too

  /// Whether a step before the noise makes a random choice.
  bool vary() const {
    return distortion || expansion || !samplers.empty() ||
           (resizing && resizing->interpolations.size() > 1);
  }
  void make_repeatable();
  /// Leaves the geometry, for images that are themselves label maps.
  void keep_labels_intact();
};

/// (pixel - mean) * scale * channel scale.
struct PixelNormalization {
  std::vector<float> mean_values;  ///< none, one, or one for each channel
  std::optional<Array> mean_image;
  float scale = 1;
  std::vector<float> channel_scales;  ///< like the mean values

  /// These give one value for each channel, and fail if the values given fit neither one nor all.
  std::vector<float> channel_means(Index channels) const;
  std::vector<float> channel_factors(Index channels) const;
};

/// The mean of each channel of a mean image.
std::vector<float> channel_averages(const Array& image);

/// How lines of text are padded to the same size within a batch.
struct LinePadding {
  int width_multiple, blank;
};

struct TransformConfig {
  /// Leaves what a deployed net needs: nothing random, and nothing that only serves the labels.
  void make_repeatable();

  Pixels pixels = Pixels::kAsStored;
  Geometry geometry;
  Transforms transforms;
  PixelNormalization normalization;
  Index batch_size = 1;
  bool shuffle = false;
  Index skip_bound = 0;  ///< start at a random position below this
  std::optional<std::uint64_t> seed;
  std::optional<LinePadding> lines;
  bool gives_sizes = false;  ///< a batch has its images' own sizes as its `valid_lengths`
  std::string database;      ///< the LMDB that the images come from at their final size, if any
};

/// Whether reading a config reads its `mean_file` too.
enum class MeanFile { kRead, kSkip };

}  // namespace caffe
