#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "caffe/proto/caffe.pb.h"
#include "common.hpp"

namespace caffe {

template <typename Dtype>
class Net;

/// Values in host memory, in row-major order. They move only when a `Reshape` outgrows the memory.
template <typename Dtype>
class Blob {
 public:
  Blob() = default;
  explicit Blob(const vector<int>& shape) { Reshape(shape); }
  Blob(int num, int channels, int height, int width) { Reshape(num, channels, height, width); }
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;

  void Reshape(const vector<int>& shape) {
    std::int64_t count = 1;
    for (const int size : shape) {
      CHECK_GE(size, 0) << "an axis cannot have a negative size";
      count *= size;
      CHECK_LE(count, INT_MAX) << "the blob has too many values";
    }
    shape_ = shape;
    count_ = static_cast<int>(count);
    if (count_ > external_count_) external_ = nullptr;
  }
  void Reshape(int num, int channels, int height, int width) {
    Reshape(vector<int>{num, channels, height, width});
  }
  void Reshape(const BlobShape& shape) {
    Reshape(vector<int>(shape.dim().begin(), shape.dim().end()));
  }
  void ReshapeLike(const Blob& other) { Reshape(other.shape()); }

  const vector<int>& shape() const { return shape_; }
  /// An axis may count from the end, where -1 is the last.
  int shape(int axis) const { return shape_[CanonicalAxisIndex(axis)]; }
  int num_axes() const { return static_cast<int>(shape_.size()); }
  int CanonicalAxisIndex(int axis) const {
    CHECK(-num_axes() <= axis && axis < num_axes())
        << "a blob of shape " << shape_string() << " has no axis " << axis;
    return axis < 0 ? axis + num_axes() : axis;
  }
  /// As in "1 3 8 8 (192)".
  string shape_string() const {
    string text;
    for (const int size : shape_) text += std::to_string(size) + ' ';
    return text + '(' + std::to_string(count_) + ')';
  }

  int count() const { return count_; }
  int count(int first) const { return count(first, num_axes()); }
  int count(int first, int last) const {
    CHECK(0 <= first && first <= last && last <= num_axes())
        << "a blob of shape " << shape_string() << " has no axes " << first << " to " << last;
    int product = 1;
    for (int axis = first; axis < last; ++axis) product *= shape_[axis];
    return product;
  }

  /// The size of one of four axes, where missing ones count as 1.
  int LegacyShape(int axis) const {
    CHECK_LE(num_axes(), 4) << "the blob has more than four axes; use shape(i)";
    return axis >= num_axes() || axis < -num_axes() ? 1 : shape(axis);
  }
  int num() const { return LegacyShape(0); }
  int channels() const { return LegacyShape(1); }
  int height() const { return LegacyShape(2); }
  int width() const { return LegacyShape(3); }

  int offset(int n, int c = 0, int h = 0, int w = 0) const {
    const int indices[] = {n, c, h, w};
    int position = 0;
    for (int axis = 0; axis < 4; ++axis)
      position = within(position, indices[axis], LegacyShape(axis));
    return position;
  }
  int offset(const vector<int>& indices) const {
    CHECK_LE(indices.size(), shape_.size()) << "there are more indices than axes";
    int position = 0;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis)
      position = within(position, axis < indices.size() ? indices[axis] : 0, shape_[axis]);
    return position;
  }

  const Dtype* cpu_data() const {
    if (is_pending_) fetch();
    return memory();
  }
  /// Call it again for each change of a layer's weights, so that the net learns of the change.
  Dtype* mutable_cpu_data() {
    cpu_data();
    ++version_;
    return memory();
  }
  /// These are host memory too, and suit `caffe_copy`.
  const Dtype* gpu_data() const { return cpu_data(); }
  Dtype* mutable_gpu_data() { return mutable_cpu_data(); }
  /// The blob's values are now the program's own memory, which must last.
  void set_cpu_data(Dtype* values) {
    CHECK(values != nullptr);
    mutable_cpu_data();
    external_ = values;
    external_count_ = count_;
  }
  Dtype data_at(int n, int c, int h, int w) const { return cpu_data()[offset(n, c, h, w)]; }
  Dtype data_at(const vector<int>& indices) const { return cpu_data()[offset(indices)]; }

  Dtype asum_data() const {
    Dtype sum = 0;
    for (const Dtype *value = cpu_data(), *end = value + count_; value < end; ++value)
      sum += std::abs(*value);
    return sum;
  }

  void CopyFrom(const Blob& source, bool copy_diff = false, bool reshape = false) {
    CHECK(!copy_diff) << "these blobs have no gradients";
    if (reshape) ReshapeLike(source);
    CHECK(shape_ == source.shape_) << source.shape_string() << " is not " << shape_string();
    std::copy_n(source.cpu_data(), count_, mutable_cpu_data());
  }

  void FromProto(const BlobProto& proto, bool reshape = true) {
    const bool is_old =
        proto.has_num() || proto.has_channels() || proto.has_height() || proto.has_width();
    if (reshape && is_old) Reshape(proto.num(), proto.channels(), proto.height(), proto.width());
    if (reshape && !is_old) Reshape(proto.shape());
    if (proto.double_data_size() > 0) {
      assign(proto.double_data().data(), proto.double_data_size());
    } else if (proto.has_raw_data()) {
      CHECK(proto.raw_data_type() == FLOAT) << "only raw data of type FLOAT can be read";
      vector<float> values(proto.raw_data().size() / sizeof(float));
      std::memcpy(values.data(), proto.raw_data().data(), values.size() * sizeof(float));
      assign(values.data(), values.size());
    } else {
      assign(proto.data().data(), proto.data_size());
    }
  }
  void ToProto(BlobProto* proto, bool write_diff = false) const {
    CHECK(!write_diff) << "these blobs have no gradients";
    proto->Clear();
    proto->mutable_shape()->mutable_dim()->Add(shape_.begin(), shape_.end());
    proto->mutable_data()->Add(cpu_data(), cpu_data() + count_);
  }

 private:
  friend class Net<Dtype>;

  // As in Caffe, an index may equal the size, to point at the end.
  int within(int outer, int index, int size) const {
    CHECK(0 <= index && index <= size) << "index " << index << " lies outside " << shape_string();
    return outer * size + index;
  }

  // Several threads may read a net's blobs at once.
  void fetch() const {
    const std::lock_guard<std::mutex> lock(*mutex_);
    if (is_pending_) fetch_();
    is_pending_ = false;
  }

  Dtype* memory() const {
    if (external_ != nullptr) return external_;
    if (values_.size() < static_cast<std::size_t>(count_)) values_.assign(count_, 0);
    return values_.data();
  }

  template <typename Value>
  void assign(const Value* values, std::size_t count) {
    CHECK_EQ(count, static_cast<std::size_t>(count_)) << "the values do not fit " << shape_string();
    std::copy_n(values, count, mutable_cpu_data());
  }

  vector<int> shape_;
  int count_ = 0, external_count_ = 0;
  mutable vector<Dtype> values_;
  Dtype* external_ = nullptr;
  std::atomic<unsigned> version_{0};  // it grows whenever the program may change the values

  // A net's blob gets its values at their first use. From then on, the net keeps them current.
  mutable std::atomic<bool> is_pending_{false};
  std::function<void()> fetch_;
  std::shared_ptr<std::mutex> mutex_;
};

}  // namespace caffe
