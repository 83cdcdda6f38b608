#pragma once

#include "../data_transformer.hpp"
#include "../layer.hpp"

namespace caffe {

/// Takes its batches from samples that the program supplies, wrapping around at their end.
template <typename Dtype>
class MemoryDataLayer : public Layer<Dtype> {
 public:
  MemoryDataLayer(const LayerParameter& settings, std::shared_ptr<doppio::Engine> engine, int index)
      : Layer<Dtype>(settings),
        engine_(std::move(engine)),
        index_(index),
        batch_size_(static_cast<int>(settings.memory_data_param().batch_size())) {}

  int batch_size() const { return batch_size_; }
  int channels() const { return this->layer_param().memory_data_param().channels(); }
  int height() const { return this->layer_param().memory_data_param().height(); }
  int width() const { return this->layer_param().memory_data_param().width(); }

  void set_batch_size(int size) {
    engine_->set_batch_size(index_, size);
    batch_size_ = size;
  }

  /// `count` is a whole number of batches. The net reads this memory in each later pass.
  void Reset(Dtype* data, Dtype* labels, int count) { engine_->feed(index_, data, labels, count); }

  /// These two copy the images, prepared by the layer's `transform_param`.
  template <typename Mat = cv::Mat>
  void AddMatVector(const vector<Mat>& images, const vector<int>& labels) {
    CHECK_EQ(images.size(), labels.size()) << "each image needs a label";
    labels_.assign(labels.begin(), labels.end());
    add(images);
  }
  void AddDatumVector(const vector<Datum>& datums) {
    labels_.clear();
    for (const Datum& datum : datums) labels_.push_back(datum.label());
    add(datums);
  }

 private:
  template <typename Image>
  void add(const vector<Image>& images) {
    if (!transformer_)
      transformer_.reset(new DataTransformer<Dtype>(this->layer_param().transform_param(), TEST));
    samples_.Reshape(static_cast<int>(images.size()), channels(), height(), width());
    transformer_->Transform(images, &samples_);
    Reset(samples_.mutable_cpu_data(), labels_.data(), samples_.num());
  }

  std::shared_ptr<doppio::Engine> engine_;
  int index_, batch_size_;
  std::unique_ptr<DataTransformer<Dtype>> transformer_;
  Blob<Dtype> samples_;
  vector<Dtype> labels_;
};

}  // namespace caffe
