#include "data/assembler.hpp"

#include <algorithm>
#include <opencv2/core.hpp>

#include "data/image_file.hpp"

namespace caffe {
namespace {

template <class Select>
void pack(const std::vector<Sample>& samples, const Select& select, Batch::Part& part) {
  part.floats =
      std::ranges::any_of(samples, [&](const Sample& s) { return select(s).depth() != CV_8U; });
  part.bytes.resize(part.shape.count() * (part.floats ? sizeof(float) : 1));
  std::byte* next = part.bytes.data();
  for (const Sample& sample : samples) {
    const cv::Mat from = select(sample);
    const int type = CV_MAKETYPE(part.floats ? CV_32F : CV_8U, from.channels());
    cv::Mat to(from.dims, from.size.p, type, next);
    from.convertTo(to, to.type());
    next += to.total() * to.elemSize();
  }
}

cv::Mat valid_size(const Sample& sample) {
  return cv::Mat_<int>{std::min(sample.image.rows, sample.original_size.height),
                       std::min(sample.image.cols, sample.original_size.width)};
}

std::vector<ObjectRow> object_rows(const std::vector<Sample>& samples) {
  std::vector<ObjectRow> rows;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    for (const Object& object : *samples[i].objects) {
      rows.push_back({static_cast<float>(i), static_cast<float>(object.label),
                      static_cast<float>(object.instance), object.box,
                      object.difficult ? 1.0F : 0.0F});
    }
  }
  return rows;
}

}  // namespace

void Assembler::set_shapes(const Sample& sample, Batch& batch) const {
  const cv::Mat& image = sample.image;
  const cv::Mat& map = sample.label_map;
  batch.images.shape = {size_, channels_of(image), size_of(image).height, size_of(image).width};
  batch.labels.shape = map.empty() ? Shape{size_} : Shape{size_, 1, map.rows, map.cols};
  if (sample.objects) batch.objects.emplace();
  if (gives_sizes_) batch.valid_lengths.shape = {size_, 1, 1, 2};
  if (!lines_) return;
  batch.images.shape = batch.images.shape.with(3, round_up(image.cols, lines_->width_multiple));
  batch.labels.shape = {size_, source_.longest_sequence()};
  batch.valid_lengths.shape = {size_};
}

// Lines are padded by replicating their last column, so that the padding adds no edge. Each line's
// labels become a label map of one row.
void Assembler::pad_lines(const LinePadding& padding, std::vector<Sample>& samples,
                          Batch& batch) const {
  const auto widest =
      std::ranges::max_element(samples, {}, [](const Sample& s) { return s.image.cols; });
  const auto width = static_cast<int>(round_up(widest->image.cols, padding.width_multiple));
  batch.valid_lengths = {{size_}, true, std::vector<std::byte>(size_ * sizeof(float))};
  pack(
      samples,
      [&](const Sample& s) {
        return cv::Mat(1, 1, CV_32F, cv::Scalar(1.0 * s.image.cols / width));
      },
      batch.valid_lengths);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    cv::Mat& image = samples[i].image;
    cv::copyMakeBorder(cv::Mat(image), image, 0, 0, 0, width - image.cols, cv::BORDER_REPLICATE);
    cv::Mat_<int> labels(1, static_cast<int>(source_.longest_sequence()), padding.blank);
    std::ranges::copy(source_.listed_labels(batch.samples[i]), labels[0]);
    samples[i].label_map = labels;
  }
}

void Assembler::require_alike(const std::vector<Sample>& samples, const Batch& batch) const {
  const cv::Mat& first = samples[0].image;
  for (std::size_t i = 1; i < samples.size(); ++i) {
    if (samples[i].objects.has_value() != samples[0].objects.has_value()) {
      fail("only one of ", source_.describe(batch.samples[0]), " and ",
           source_.describe(batch.samples[i]), " has an annotation type; set anno_type: BBOX");
    }
    const cv::Mat& image = samples[i].image;
    if (image.size == first.size && image.channels() == first.channels()) continue;
    fail("the images of a batch must be alike, but ", source_.describe(batch.samples[i]), " is ",
         size_text(size_of(image)), " with ", channels_of(image), " channels and ",
         source_.describe(batch.samples[0]), " is ", size_text(size_of(first)), " with ",
         channels_of(first), "; crop or resize them, or use batch_size 1");
  }
}

void Assembler::assemble(std::vector<Sample> samples, Batch& batch) const {
  if (lines_) pad_lines(*lines_, samples, batch);
  require_alike(samples, batch);
  set_shapes(samples[0], batch);
  const auto image = [](const Sample& s) { return s.image; };
  const auto truth = [](const Sample& s) {
    return s.label_map.empty() ? cv::Mat(1, 1, CV_32S, cv::Scalar(s.label)) : s.label_map;
  };
  pack(samples, image, batch.images);
  if (gives_sizes_) pack(samples, valid_size, batch.valid_lengths);
  if (batch.objects) {
    batch.objects = object_rows(samples);
  } else {
    pack(samples, truth, batch.labels);
  }
}

}  // namespace caffe
