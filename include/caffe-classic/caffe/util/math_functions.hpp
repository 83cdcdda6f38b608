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

}  // namespace caffe
