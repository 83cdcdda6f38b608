#include "predict/predict_files.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "data/annotations/annotated_list.hpp"
#include "data/image_file.hpp"
#include "data/list_file.hpp"
#include "dataset/dataset.hpp"
#include "format/files.hpp"
#include "predict/arrays.hpp"
#include "predict/results.hpp"
#include "transform/class_names.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

bool names_two_images(const std::string& line) {
  return std::ranges::count_if(split(line, ' '), [](const std::string& word) {
           return has_image_extension(word);
         }) == 2;
}

bool names_annotations(const ImageList::Entry& line) {
  const std::string name = lower_case(std::string(trim(line.name, "\"'")));
  return name.ends_with(".xml") || name.ends_with(".json") || name.ends_with(".txt");
}

// Labels in the list are ignored.
ImageList images_listed_in(const std::string& file) {
  if (names_coco_file(file)) return images_of(read_coco(file), "");
  ImageList list = ImageList::read_paths(file, "");
  const std::string& first = list.entries[0].name;
  if (std::ranges::any_of(list.entries, names_annotations)) {
    list = ImageList::read_annotated(file, "").first;
  } else if (!has_image_extension(first) && first.find_first_of(" \t,;") != std::string::npos) {
    list = ImageList::read_sequences(file, "", std::nullopt);
  } else if (names_two_images(first)) {
    list = ImageList::read_pairs(file, "").first;
  }
  return list;
}

// The results of an earlier run may lie below the folder.
std::vector<std::string> images_in(const std::string& folder, const std::string& results) {
  std::vector<std::string> images = find_pictures(folder);
  std::error_code absent;
  const std::string prefix = fs::weakly_canonical(results, absent) / "";
  const std::string own = fs::weakly_canonical(folder, absent) / "";
  if (!results.empty() && !own.starts_with(prefix)) {
    std::erase_if(images, [&](const std::string& image) {
      return fs::weakly_canonical(image, absent).string().starts_with(prefix);
    });
  }
  if (images.empty()) fail("the folder ", folder, " holds no images");
  return images;
}

std::vector<std::string> find_images(const PredictJob& job) {
  std::vector<std::string> images;
  for (const std::string& input : job.inputs) {
    std::error_code error;
    if (!fs::exists(input, error)) fail_system("read", input, error ? error.value() : ENOENT);
    if (fs::is_directory(input, error)) {
      std::ranges::move(images_in(input, job.folder), std::back_inserter(images));
    } else if (has_image_extension(input)) {
      images.push_back(input);
    } else {
      const ImageList list = images_listed_in(input);
      list.require_files();
      for (Index i = 0; i < list.size(); ++i) images.push_back(list.path(i));
    }
  }
  return images;
}

}  // namespace

Predictor::Task predict_files(const NetDescription& net, const NetContext& context,
                              const PredictorOptions& options, const PredictJob& job,
                              std::ostream& out) {
  const std::vector<std::string> images = find_images(job);
  Results results(job,
                  job.label_map_file.empty() ? any_class_names(net, job.class_names_file)
                                             : names_in_label_map(job.label_map_file),
                  out);
  Predictor predictor(net, context, options);
  std::set<std::string_view> caveats;
  for (Index i = 0; i < std::ssize(images); ++i) {
    const std::string& path = images[i];
    const std::string bytes = read_file(path);
    const Decoded decoded =
        SourceLocation{path}.with_context([&] { return decode_image(bytes, predictor.pixels()); });
    LOG_IF(WARNING, !decoded.caveat.empty() && caveats.insert(decoded.caveat).second)
        << path << ' ' << decoded.caveat;
    const cv::Mat& image = decoded.pixels;
    if (i == 0) predictor.build(image.size());
    const Prediction prediction =
        SourceLocation{path}.with_context([&] { return predictor.predict(image); });
    const std::string stem = results.claim_stem(path);
    if (!options.blobs.empty())
      save_blobs(predictor.net(), options.blobs,
                 images.size() == 1 ? job.folder : concat(job.folder, '/', stem));
    switch (predictor.task()) {
      case Predictor::Task::kClassify:
        results.add_class_scores(path, prediction.class_scores);
        break;
      case Predictor::Task::kDetect:
        results.add_detections(path, stem, image, prediction.detections);
        break;
      case Predictor::Task::kRead:
        results.add_text(path, prediction.text);
        break;
      case Predictor::Task::kSegment:
        results.add_segmentation(stem, image, prediction.label_map);
        if (job.progress) job.progress(i + 1, std::ssize(images));
    }
  }
  results.finish(predictor.task());
  return predictor.task();
}

}  // namespace caffe
