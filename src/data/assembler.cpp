#include "data/assembler.hpp"

#include <algorithm>
#include <cstring>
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

cv::Mat unpack(const Batch::Part& part, Index item) {
  const Shape shape = part.shape.rank() == 4 ? part.shape : Shape{part.shape[0], 1, 1, 1};
  if (shape[1] > CV_CN_MAX) return {};
  cv::Mat values(static_cast<int>(shape[2]), static_cast<int>(shape[3]),
                 CV_MAKETYPE(part.floats ? CV_32F : CV_8U, static_cast<int>(shape[1])));
  const std::size_t bytes = values.total() * values.elemSize();
  std::memcpy(values.data, &part.bytes[item * bytes], bytes);
  return values;
}

}  // namespace

Sample unpack_sample(const Batch& batch, Index item) {
  Sample sample{unpack(batch.images, item)};
  if (batch.objects) {
    sample.objects.emplace();
    for (const ObjectRow& row : *batch.objects) {
      if (static_cast<Index>(row.image) == item)
        sample.objects->push_back({static_cast<int>(row.label), static_cast<int>(row.instance),
                                   row.box, row.difficult != 0});
    }
  } else if (batch.labels.shape.rank() == 4) {
    sample.label_map = unpack(batch.labels, item);
  } else if (batch.labels.shape.rank() == 1) {
    sample.label = cv::Mat_<int>(unpack(batch.labels, item))(0);
  }
  return sample;
}

void Assembler::set_shapes(const Sample& sample, Index count, Batch& batch) const {
  const cv::Mat& image = sample.image;
  const cv::Mat& map = sample.label_map;
  batch.images.shape = {count, channels_of(image), size_of(image).height, size_of(image).width};
  batch.labels.shape = map.empty() ? Shape{count} : Shape{count, 1, map.rows, map.cols};
  if (sample.objects) batch.objects.emplace();
  if (gives_sizes_) batch.valid_lengths.shape = {count, 1, 1, 2};
  if (!lines_) return;
  batch.images.shape = batch.images.shape.with(3, round_up(image.cols, lines_->width_multiple));
  batch.labels.shape = {count, source_.longest_sequence()};
  batch.valid_lengths.shape = {count};
}

// Lines are padded by replicating their last column, so that the padding adds no edge. Each line's
// labels become a label map of one row.
void Assembler::pad_lines(const LinePadding& padding, std::vector<Sample>& samples,
                          Batch& batch) const {
  const auto widest =
      std::ranges::max_element(samples, {}, [](const Sample& s) { return s.image.cols; });
  const auto width = static_cast<int>(round_up(widest->image.cols, padding.width_multiple));
  batch.valid_lengths.shape = {std::ssize(samples)};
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
  set_shapes(samples[0], std::ssize(samples), batch);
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
