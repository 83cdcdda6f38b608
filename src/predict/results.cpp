#include "predict/results.hpp"

#include <glog/logging.h>

#include <filesystem>
#include <iomanip>
#include <opencv2/core.hpp>

#include "data/drawing.hpp"
#include "data/image_file.hpp"
#include "format/files.hpp"

namespace caffe {

Results::Results(const PredictJob& job, ClassNames names, std::ostream& out)
    : job_(job), out_(out), names_(std::move(names)) {
  if (!job.folder.empty()) prepare_folder(job.folder);
}

std::string Results::claim_stem(const std::string& path) {
  const std::string base = std::filesystem::path(path).stem();
  std::string stem = base;
  while (!copies_.try_emplace(stem, 1).second) stem = concat(base, "-", ++copies_[base]);
  return stem;
}

void Results::add_segmentation(const std::string& stem, const cv::Mat& image,
                               const cv::Mat& labels) const {
  if (job_.folder.empty()) fail("a segmentation net writes images; give a folder with -output");
  save(stem + "_labels.png", encode_label_map(labels, job_.palette));
  cv::Mat overlay = in_colour(image);
  const std::vector<Index> classes = tint(overlay, labels);
  if (job_.legend) draw_legend(overlay, classes, names_);
  save(stem + "_overlay.png", encode_image(overlay, ImageFormat::kPng));
}

void Results::add_class_scores(const std::string& path,
                               const std::vector<ClassScore>& class_scores) {
  out_ << as_table_cell(path) << '\n';
  for (Index rank = 0; rank < min(job_.top_k, std::ssize(class_scores)); ++rank)
    add_row(path, rank, class_scores[rank], {});
}

void Results::add_detections(const std::string& path, const std::string& stem, const cv::Mat& image,
                             std::vector<Detection> detections) {
  std::erase_if(detections,
                [&](const Detection& found) { return found.probability < job_.min_score; });
  out_ << as_table_cell(path) << '\n';
  if (detections.empty())
    out_ << "  no box scores " << job_.min_score << " or more (see -min_score)\n";
  std::vector<CaptionedBox> boxes;
  for (const Detection& found : detections) {
    const cv::Rect box(cv::Point(found.box.tl()), cv::Point(found.box.br()));
    add_row(path, std::ssize(boxes), found, {box.x, box.y, box.br().x, box.br().y});
    boxes.push_back({box, found.label,
                     concat(drawable_name(names_, found.label), ": ", std::fixed,
                            std::setprecision(2), found.probability)});
  }
  if (job_.folder.empty()) return;
  cv::Mat canvas = in_colour(image);
  draw_boxes(canvas, boxes);
  save(stem + "_boxes.png", encode_image(canvas, ImageFormat::kPng));
}

void Results::add_text(const std::string& path, const std::vector<Index>& labels) {
  std::string text;
  for (const Index label : labels) text += class_name(label);
  out_ << as_table_cell(path) << "\n  " << (names_.empty() ? join(labels, " ") : text) << '\n';
  table_ += concat(as_table_cell(path), '\t', join(labels, " "), '\t', as_table_cell(text), '\n');
}

void Results::finish(Predictor::Task task) const {
  if (job_.folder.empty()) return;
  const std::string columns = "image\trank\tclass\tprobability\tname";
  if (task == Predictor::Task::kClassify) save("predictions.tsv", concat(columns, '\n', table_));
  if (task == Predictor::Task::kDetect)
    save("detections.tsv", concat(columns, "\tleft\ttop\tright\tbottom\n", table_));
  if (task == Predictor::Task::kRead) save("readings.tsv", "image\tclasses\ttext\n" + table_);
  if (task == Predictor::Task::kSegment)
    LOG(INFO) << "Wrote labels and overlays for " << counted(std::ssize(copies_), "image") << " to "
              << job_.folder;
}

std::string Results::class_name(Index label) const {
  return names_.contains(label) ? names_.at(label) : "";
}

void Results::add_row(const std::string& path, Index rank, const ClassScore& guess,
                      const std::vector<int>& corners) {
  const std::string name = class_name(guess.label);
  const std::string probability = concat(std::fixed, std::setprecision(4), guess.probability);
  out_ << "  " << probability << "  class " << guess.label << (name.empty() ? "" : "  " + name)
       << (corners.empty() ? "" : "  box " + join(corners, " ")) << '\n';
  table_ += concat(as_table_cell(path), '\t', rank + 1, '\t', guess.label, '\t', probability, '\t',
                   as_table_cell(name), corners.empty() ? "" : "\t", join(corners, "\t"), '\n');
}

void Results::save(const std::string& name, std::string_view bytes) const {
  write_file(std::filesystem::path(job_.folder) / name, bytes);
}

}  // namespace caffe
