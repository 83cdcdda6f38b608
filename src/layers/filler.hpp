#pragma once

#include "core/device.hpp"
#include "core/random.hpp"
#include "format/settings.hpp"

namespace caffe {

/// A way to initialize a blob: a FillerParameter.
class Filler {
 public:
  explicit Filler(float constant = 0) : first_(constant) {}
  explicit Filler(std::vector<float> values) : type_(Type::kGiven), values_(std::move(values)) {}
  explicit Filler(const Settings& settings);

  /// The block `field` of `owner`, or the constant `otherwise` if the file has none.
  static Filler read(const Settings& owner, std::string_view field, float otherwise = 0);

  bool is_bilinear() const { return type_ == Type::kBilinear; }
  std::optional<float> constant() const {
    return type_ == Type::kConstant ? std::optional(first_) : std::nullopt;
  }
  void fill(Device& device, const Tensor& tensor, Random random) const;

 private:
  enum class Type {
    kConstant,
    kUniform,
    kGaussian,
    kPositiveUnitball,
    kXavier,
    kMsra,
    kBilinear,
    kGiven
  };
  enum class Fan { kIn, kOut, kAverage };

  float fan(const Shape& shape) const;

  Type type_ = Type::kConstant;
  float first_ = 0, second_ = 0;  // the value; min and max; or mean and std
  Index sparse_ = -1;
  Fan fan_ = Fan::kIn;
  std::vector<float> values_;
};

}  // namespace caffe
