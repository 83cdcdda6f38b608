#include "layers/filler.hpp"

#include "ops/fill.hpp"

namespace caffe {

Filler::Filler(const Settings& settings) {
  // In the order of Type. The forks' "static" fillers draw from the same distributions.
  std::vector<std::string> names = {"constant", "uniform", "gaussian", "positive_unitball",
                                    "xavier",   "msra",    "bilinear"};
  const std::size_t types = names.size();
  for (std::size_t i = 0; i < types; ++i) names.push_back(names[i] + "static");
  type_ = static_cast<Type>(settings.choice("type", names) % types);

  if (type_ == Type::kConstant) {
    first_ = settings.number("value");
  } else if (type_ == Type::kUniform) {
    first_ = settings.number("min");
    second_ = settings.number("max");
    if (first_ > second_) settings.location("min").fail("min ", first_, " is above max ", second_);
  } else if (type_ == Type::kGaussian) {
    first_ = settings.number("mean");
    second_ = settings.number("std");
    if (second_ < 0) settings.location("std").fail("std is ", second_, "; it cannot be negative");
    sparse_ = settings.at_least("sparse", -1);
  } else if (type_ == Type::kXavier || type_ == Type::kMsra) {
    fan_ = static_cast<Fan>(settings.choice("variance_norm", {"FAN_IN", "FAN_OUT", "AVERAGE"}));
  }
}

Filler Filler::read(const Settings& owner, std::string_view field, float otherwise) {
  return owner.has(field) ? Filler(owner.block(field)) : Filler(otherwise);
}

float Filler::fan(const Shape& shape) const {
  const auto per = [&](int axis) {
    const Index fan = shape.count() / (axis < shape.rank() ? shape[axis] : 1);
    return static_cast<float>(fan);
  };
  if (fan_ == Fan::kAverage) return (per(0) + per(1)) / 2;
  return per(fan_ == Fan::kIn ? 0 : 1);
}

void Filler::fill(Device& device, const Tensor& tensor, Random random) const {
  const Shape& shape = tensor.shape;
  const Index count = tensor.count();
  const Index rows = shape.rank() > 0 ? shape[0] : 1;
  float* y = tensor.data();
  switch (type_) {
    case Type::kConstant:
      return device.run(ops::FillConstant{.count = count, .value = first_, .y = y});
    case Type::kUniform:
      return device.run(ops::FillUniform{
          .count = count, .low = first_, .high = second_, .random = random, .y = y});
    case Type::kGaussian: {
      const float density =
          sparse_ < 0 ? 1 : static_cast<float>(sparse_) / static_cast<float>(rows);
      return device.run(ops::FillGaussian{.count = count,
                                          .mean = first_,
                                          .deviation = second_,
                                          .density = density,
                                          .random = random,
                                          .mask = random.derive("sparse"),
                                          .y = y});
    }
    case Type::kPositiveUnitball:
      return device.run(
          ops::FillUnitRows{.count = rows, .width = count / rows, .random = random, .y = y});
    case Type::kXavier: {
      const float bound = std::sqrt(3 / fan(shape));
      return device.run(
          ops::FillUniform{.count = count, .low = -bound, .high = bound, .random = random, .y = y});
    }
    case Type::kMsra:
      return device.run(ops::FillGaussian{.count = count,
                                          .mean = 0,
                                          .deviation = std::sqrt(2 / fan(shape)),
                                          .density = 1,
                                          .random = random,
                                          .mask = random,
                                          .y = y});
    case Type::kGiven:
      return write(device, values_, tensor);
    case Type::kBilinear:
      if (shape.rank() != 4 || shape[2] != shape[3]) {
        fail("the bilinear filler needs square 2-D kernels, and this blob is ", shape);
      }
      return device.run(ops::FillBilinear{.count = count, .side = shape[3], .y = y});
  }
}

}  // namespace caffe
