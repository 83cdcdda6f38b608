#include <glog/logging.h>

#include <filesystem>

#include "cli/console.hpp"
#include "cli/conversion_flags.hpp"
#include "cli/flags.hpp"
#include "data/annotations/annotated_list.hpp"
#include "data/entries.hpp"
#include "data/in_order.hpp"
#include "format/files.hpp"
#include "format/image_sizes.hpp"

DEFINE_string(name_id_file, "", "lines of NAME ID: write each image's id in place of its name");

namespace caffe::cli {
namespace {

std::string image_stem(const ImageList& images, Index i) {
  return std::filesystem::path(images.path(i)).stem();
}

// The names are those that a benchmark expects in results: COCO's ids, or VOC's bare file names.
std::pair<ImageList, Arguments> named_images(const std::string& root, const std::string& list) {
  Arguments names;
  if (names_coco_file(list)) {
    const CocoFile coco = read_coco(list);
    for (const CocoFile::Image& image : coco.images) names.push_back(image.id);
    return {images_of(coco, root), names};
  }
  const ImageList images = ImageList::read_annotated(list, root).first;
  for (Index i = 0; i < images.size(); ++i) names.push_back(image_stem(images, i));
  return {images, names};
}

Arguments listed_ids(const ImageList& images, const std::string& path) {
  const std::map<std::string, std::string> id_of = read_image_ids(path);
  Arguments ids;
  for (Index i = 0; i < images.size(); ++i) {
    const auto found = id_of.find(image_stem(images, i));
    if (found == id_of.end())
      fail(images.describe(i), ": ", path, " has no id for ", quote(image_stem(images, i)));
    ids.push_back(found->second);
  }
  return ids;
}

void get_image_size(const Arguments& arguments) {
  const auto listed = named_images(arguments[0], arguments[1]);
  const ImageList& images = listed.first;
  const Arguments names =
      FLAGS_name_id_file.empty() ? listed.second : listed_ids(images, FLAGS_name_id_file);
  prepare_file(arguments[2]);
  ProgressBar bar;
  const Progress progress = bar.for_files();
  std::vector<ImageSize> sizes;
  in_order(
      images.size(), threads(), FLAGS_skip_unreadable ? OnError::kSkip : OnError::kStop,
      [&](Index i) {
        const LazyImage image = open_entry(images, i, Pixels::kColour).image;
        // The images left out must be those that convert_annoset leaves out.
        if (FLAGS_skip_unreadable) naming(images, i, [&] { return image.read(); });
        return image.size();
      },
      [&](Index i, cv::Size size) {
        sizes.push_back({names[i], size.height, size.width});
        progress(i + 1, images.size());
      });
  write_image_sizes(arguments[2], sizes);
  LOG(INFO) << "Processed " << sizes.size() << " files.";
}

}  // namespace

Command get_image_size_command() {
  return {"get_image_size",
          "Write the name, height and width of each image, as a detector's name_size_file",
          "[flags] ROOT_FOLDER/ LIST|COCO.json OUTPUT",
          "voc/ test.txt test_name_size.txt",
          {"name_id_file", "skip_unreadable"},
          3,
          3,
          get_image_size};
}

}  // namespace caffe::cli
