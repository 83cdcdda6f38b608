#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/object.hpp"
#include "data/lazy_image.hpp"

namespace caffe {

/// An image with its ground truth. They stay together from source to batch, so they
/// cannot be mismatched.
struct Sample {
  cv::Mat image;      ///< interleaved, with any number of channels: see channels.hpp
  cv::Mat label_map;  ///< one channel; empty if the ground truth is `label`
  int label = 0;
  std::optional<Objects> objects;  ///< for a detector, in place of `label`
  cv::Size original_size;          ///< before any augmentation, which sets it
};

/// A sample whose pixels need not have been read yet.
struct StoredSample {
  StoredSample(LazyImage pixels, LazyImage labels, int number = 0,
               std::optional<Objects> boxes = std::nullopt)
      : image(std::move(pixels)),
        label_map(std::move(labels)),
        label(number),
        objects(std::move(boxes)) {}
  StoredSample(const Sample& s) : StoredSample(s.image, s.label_map, s.label, s.objects) {
    original_size = s.original_size;
  }

  Sample read() const { return {image.read(), label_map.read(), label, objects, original_size}; }

  LazyImage image, label_map;
  int label;
  std::optional<Objects> objects;
  cv::Size original_size;
};

/// A data set that any thread may read from, in any order.
class Source {
 public:
  virtual ~Source() = default;
  virtual Index size() const = 0;
  /// The result is valid as long as the source. Errors name the sample, except for those that are
  /// raised later, when its pixels are read.
  virtual StoredSample open(Index i) const = 0;
  /// Opens and reads. Errors name the sample.
  Sample load(Index i) const;
  /// The classes on the sample's line, if it is from a list.
  virtual std::span<const int> listed_labels(Index /*i*/) const { return {}; }
  /// The maximum number of labels of any line of text; 0 for any other kind of source.
  virtual Index longest_sequence() const { return 0; }
  /// The files or keys of a sample, for messages.
  virtual std::string describe(Index i) const = 0;
};

}  // namespace caffe
