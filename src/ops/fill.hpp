// Filling tensors with constants and random values.
#pragma once

#include "core/bounding_box.hpp"
#include "ops/elementwise.hpp"

namespace caffe::ops {

struct FillConstant : Elementwise<FillConstant> {
  Index count;
  float value;
  float* y;
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = value; }
};

struct FillUniform : Elementwise<FillUniform> {
  Index count;
  float low, high;
  Random random;
  float* y;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    y[i] = low + (high - low) * random.uniform(i);
  }
};

struct FillGaussian : Elementwise<FillGaussian> {
  Index count;
  float mean, deviation;
  float density;  ///< the probability that a value is kept; the others are 0
  Random random, mask;
  float* y;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    y[i] = mask.uniform(i) < density ? mean + deviation * random.normal(i) : 0;
  }
};

/// `count` rows of positive values, each summing to 1.
struct FillUnitRows : Elementwise<FillUnitRows> {
  Index count;
  Index width;
  Random random;
  float* y;
  CAFFE_HOST_DEVICE void operator()(Index row) const {
    double sum = 0;
    for (Index i = row * width; i < (row + 1) * width; ++i) sum += y[i] = 1 - random.uniform(i);
    for (Index i = row * width; i < (row + 1) * width; ++i) y[i] /= static_cast<float>(sum);
  }
};

/// Square interpolation kernels, symmetric for every size.
struct FillBilinear : Elementwise<FillBilinear> {
  Index count;
  Index side;
  float* y;
  CAFFE_HOST_DEVICE float tap(Index i) const {
    return 1 - fabsf(static_cast<float>(2 * i - side + 1)) / static_cast<float>(round_up(side, 2));
  }
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = tap(i / side % side) * tap(i % side); }
};

struct FillLabels : Elementwise<FillLabels> {
  Index count;
  Index classes;
  Random random;
  float* y;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    y[i] = truncf(random.uniform(i) * static_cast<float>(classes));
  }
};

/// Random boxes of class 1, from a tenth to a half of the image on a side.
struct FillObjects {
  Index images, per_image;
  Random random;
  ObjectRow* rows;

  CAFFE_HOST_DEVICE Index size() const { return images * per_image; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const float width = 0.1F + 0.4F * random.uniform(4 * i);
    const float height = 0.1F + 0.4F * random.uniform(4 * i + 1);
    const float left = (1 - width) * random.uniform(4 * i + 2);
    const float top = (1 - height) * random.uniform(4 * i + 3);
    const Index image = i / per_image;
    rows[i] = {static_cast<float>(image),
               1,
               static_cast<float>(i % per_image),
               {left, top, left + width, top + height},
               0};
  }
};

}  // namespace caffe::ops
