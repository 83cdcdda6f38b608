// The helpers with which programs fill and read blobs.
#pragma once

#include "../common.hpp"

namespace caffe {

template <typename Dtype>
void caffe_copy(int count, const Dtype* from, Dtype* to) {
  if (from != to) std::copy_n(from, count, to);
}

template <typename Dtype>
void caffe_set(int count, Dtype value, Dtype* to) {
  std::fill_n(to, count, value);
}

template <typename Dtype>
void caffe_scal(int count, Dtype factor, Dtype* values) {
  for (int i = 0; i < count; ++i) values[i] *= factor;
}

template <typename Dtype>
void caffe_sub(int count, const Dtype* a, const Dtype* b, Dtype* difference) {
  for (int i = 0; i < count; ++i) difference[i] = a[i] - b[i];
}

template <typename Dtype>
Dtype caffe_cpu_dot(int count, const Dtype* a, const Dtype* b) {
  Dtype sum = 0;
  for (int i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace caffe
