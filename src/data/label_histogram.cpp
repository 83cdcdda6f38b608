#include "data/label_histogram.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/core.hpp>
#include <span>

#include "data/augment.hpp"
#include "data/image_file.hpp"
#include "data/in_order.hpp"

namespace caffe {
namespace {

constexpr std::size_t kExamples = 10;

struct Finding {
  std::string error;
  std::array<int, 3> form{};  // width, height, channels
  LabelHistogram::Counts labels;
  Index boxes_without_area = 0, boxes_outside = 0;
};

LabelHistogram::Counts count_sequence(std::span<const int> sequence) {
  LabelHistogram::Counts counts;
  for (const int label : sequence) ++counts[static_cast<float>(label)];
  return counts;
}

LabelHistogram::Counts count_objects(const Objects& objects) {
  LabelHistogram::Counts counts;
  for (const Object& object : objects) ++counts[static_cast<float>(object.label)];
  return counts;
}

LabelHistogram::Counts count_labels(const Sample& sample, int classes) {
  if (sample.objects) return count_objects(*sample.objects);
  if (sample.label_map.empty()) return {{static_cast<float>(sample.label), 1}};
  cv::Mat_<float> values;
  sample.label_map.convertTo(values, CV_32F);
  LabelHistogram::Counts counts;
  auto last = counts.end();  // labels come in long runs
  for (float label : std::span(values[0], values.total())) {
    if (!std::isfinite(label)) fail("its label map holds NaN or infinite values");
    if (classes > 0 && label >= static_cast<float>(classes)) label = kVoidLabel;
    if (last == counts.end() || last->first != label) last = counts.try_emplace(label).first;
    ++last->second;
  }
  return counts;
}

void count_odd_boxes(const Sample& sample, Finding& finding) {
  const cv::Size2f size = size_of(sample.image);
  for (const Object& object : *sample.objects) {
    const Box& box = object.box;
    finding.boxes_without_area += box.area() > 0 ? 0 : 1;
    finding.boxes_outside += box.overhangs(size.width, size.height) ? 1 : 0;
  }
}

// Leaves one sampler, which gives the smallest window that any may.
void keep_smallest_window(std::vector<WindowSampler>& samplers) {
  const auto lowest_scale = [](const WindowSampler& sampler) { return sampler.scale.low; };
  const WindowSampler smallest = std::ranges::min(samplers, {}, lowest_scale);
  samplers = {{{smallest.scale.low, smallest.scale.low}, smallest.aspect_ratio}};
}

// Fixes the random scale at its minimum, where an image is most likely to be smaller than the crop.
TransformConfig at_smallest_scale(TransformConfig config) {
  if (Transforms& t = config.transforms;
      config.geometry.crop > 0 && !t.resizing && !t.samplers.empty())
    keep_smallest_window(t.samplers);
  if (std::optional<Rotation>& rotation = config.transforms.rotation;
      rotation && rotation->probability > 0)
    rotation->probability = 1;  // for the void label in its corners
  Geometry& g = config.geometry;
  if (g.scale_probability > 0 && (g.scale_min < 1 || g.scale_probability >= 1)) {
    g.scale_probability = 1;
    g.scale_max = g.scale_min;
  } else {
    g.scale_probability = 0;
  }
  return config;
}

Finding examine(const Source& source, Index i, const Augmenter& augment, const Geometry& geometry) {
  Finding finding;
  try {
    const Sample sample = source.load(i);
    SourceLocation{source.describe(i)}.with_context([&] {
      if (!cv::checkRange(sample.image)) fail("it holds NaN or infinite values");
      finding.labels = source.longest_sequence() > 0 ? count_sequence(source.listed_labels(i))
                                                     : count_labels(sample, geometry.classes);
      if (sample.objects) count_odd_boxes(sample, finding);
      const Sample used = augment(sample, Random(i));
      finding.form = {size_of(used.image).width, size_of(used.image).height,
                      channels_of(used.image)};
      if (!used.label_map.empty() && cv::countNonZero(used.label_map == geometry.void_label) > 0)
        finding.labels.try_emplace(static_cast<float>(geometry.void_label));
    });
  } catch (const Error& error) {
    finding.error = error.what();
  }
  return finding;
}

void record(const Finding& finding, const LabelHistogram::Describe& describe,
            LabelHistogram& histogram) {
  histogram.add(finding.labels, describe);
  if (finding.boxes_without_area > 0)
    histogram.boxes_without_area.add(finding.boxes_without_area, describe);
  if (finding.boxes_outside > 0) histogram.boxes_outside.add(finding.boxes_outside, describe);
}

}  // namespace

void LabelHistogram::Entry::add(Index in_sample, const Describe& describe) {
  count += in_sample;
  ++samples;
  if (examples.size() < kExamples) examples.push_back(describe());
}

std::string LabelHistogram::Entry::where() const {
  const Index others = samples - std::ssize(examples);
  return concat(join(examples, "; "), others > 0 ? concat("; and ", others, " more") : "");
}

void LabelHistogram::add(const Counts& sample, const Describe& describe) {
  ++samples;
  for (const auto& [label, count] : sample) labels[label].add(count, describe);
}

SourcePointer scan_dataset(const SourcePointer& source, const TransformConfig& config, int threads,
                           LabelHistogram& histogram, Problems& problems) {
  const Augmenter augment(at_smallest_scale(config));
  std::map<std::array<int, 3>, std::vector<Index>> by_form;
  in_order(
      source->size(), threads, OnError::kStop,
      [&](Index i) { return examine(*source, i, augment, config.geometry); },
      [&](Index i, Finding finding) {
        if (!finding.error.empty()) return problems.add(finding.error);
        record(
            finding, [&] { return source->describe(i); }, histogram);
        if (config.batch_size == 1 || config.lines) finding.form[0] = finding.form[1] = 0;
        by_form[finding.form].push_back(i);
      });
  if (by_form.empty()) fail("none of the ", source->size(), " samples can be used");

  const auto usual =
      std::ranges::max_element(by_form, {}, [](const auto& entry) { return entry.second.size(); });
  const auto text = [](const std::array<int, 3>& form) {
    return concat(form[0] > 0 ? size_text({form[0], form[1]}) : "an image", " with ", form[2],
                  " channels");
  };
  for (const auto& [form, samples] : by_form) {
    if (form == usual->first) continue;
    for (const Index i : samples)
      problems.add(concat(source->describe(i), " is ", text(form), ", unlike the usual ",
                          text(usual->first), "; crop or resize them"));
  }
  return selection(source, usual->second);
}

}  // namespace caffe
