#include "data/annotations/annotated_list.hpp"

#include <algorithm>
#include <filesystem>
#include <unordered_map>

#include "data/annotations/class_labels.hpp"
#include "data/entries.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

struct LabelType {
  std::string name, extension;
};

const std::vector<LabelType> kLabelTypes = {
    {"xml", ".xml"}, {"json", ".json"}, {"txt", ".txt"}, {"coco", ".json"}, {"yolo", ".txt"}};

void check_label_type(const std::string& type) {
  std::vector<std::string> names(kLabelTypes.size());
  std::ranges::transform(kLabelTypes, names.begin(), &LabelType::name);
  if (!type.empty() && std::ranges::count(names, type) == 0)
    fail("unknown label_type ", quote(type), did_you_mean(type, names));
}

// An image's annotation file is beside it, or in the parallel folder of YOLO's or VOC's layout.
std::string find_annotation_file(const std::string& image, const std::string& type) {
  std::vector<fs::path> places = {image};
  for (const auto& [from, to] : {std::pair{"/images/", "/labels/"},
                                 {"/JPEGImages/", "/Annotations/"},
                                 {"/JPEGImages/", "/labels/"}}) {
    std::string path = '/' + image;
    if (const std::size_t at = path.rfind(from); at != std::string::npos)
      places.emplace_back(path.replace(at, std::string_view(from).size(), to).substr(1));
  }
  std::vector<std::string> tried;
  for (const LabelType& known : kLabelTypes) {
    if (type.empty() ? known.name != "xml" && known.name != "yolo" : known.name != type) continue;
    for (fs::path place : places) {
      tried.push_back(place.replace_extension(known.extension));
      if (std::error_code absent; fs::exists(place, absent)) return place;
    }
  }
  fail("its annotation file is missing: there is no ", join(tried, " or "));
}

// A COCO file that the lines of a list refer to.
class CocoIndex {
 public:
  explicit CocoIndex(CocoFile read) : file(std::move(read)) {
    for (const CocoFile::Image& image : file.images) {
      if (!by_name_.emplace(normal_path(image.file_name), &image).second)
        fail(file.path, ": two images have the file_name ", quote(image.file_name));
      by_last_part_.emplace(fs::path(normal_path(image.file_name)).filename(), &image);
    }
  }

  /// Of the image whose `file_name` is the longest ending of `path`, or else of the only one that
  /// differs just in its folders.
  const Annotations& annotations(const std::string& path) const {
    std::string name = normal_path(path);
    while (!by_name_.contains(name)) {
      const std::size_t slash = name.find('/');
      if (slash == std::string::npos) {
        if (by_last_part_.count(name) != 1) fail(file.path, " has no image of this file_name");
        return by_last_part_.find(name)->second->annotations;
      }
      name.erase(0, slash + 1);
    }
    return by_name_.at(name)->annotations;
  }

  const CocoFile file;

 private:
  std::unordered_map<std::string, const CocoFile::Image*> by_name_;
  std::unordered_multimap<std::string, const CocoFile::Image*> by_last_part_;
};

// Reads the annotation file of each line, and a COCO file only once.
class AnnotationReader {
 public:
  AnnotationReader(std::string type, ClassLabels& labels)
      : type_(std::move(type)), labels_(labels) {}

  Annotations read(const std::string& path, const std::string& image) {
    if (const auto known = failures_.find(path); known != failures_.end()) throw known->second;
    if (!coco_.contains(path)) {
      std::variant<Annotations, CocoFile> file = parse_once(path);
      if (auto* own = std::get_if<Annotations>(&file)) {
        labels_.assign(*own);
        return std::move(*own);
      }
      coco_.try_emplace(path, std::get<CocoFile>(std::move(file)));
    }
    Annotations annotations = coco_.at(path).annotations(image);
    labels_.assign(annotations, coco_.at(path).file);
    return annotations;
  }

 private:
  std::variant<Annotations, CocoFile> parse_once(const std::string& path) {
    try {
      return read_annotation_file(path, type_);
    } catch (const Error& error) {
      failures_.emplace(path, error);
      throw;
    }
  }

  std::string type_;
  ClassLabels& labels_;
  std::map<std::string, CocoIndex> coco_;
  std::map<std::string, Error> failures_;
};

template <class Annotate>
AnnotatedList annotate_all(const ImageList& images, Problems* problems, const Annotate& annotate) {
  AnnotatedList list{{images.file, images.root}};
  for (Index i = 0; i < images.size(); ++i) {
    tolerate(problems, [&] {
      list.annotations.push_back(naming(images, i, [&] { return annotate(i); }));
      list.images.entries.push_back(images.entries[i]);
    });
  }
  if (list.annotations.empty()) {
    fail("none of the images of ", images.file, " has valid annotations",
         problems != nullptr ? "; " + problems->messages().back() : "");
  }
  return list;
}

}  // namespace

std::string normal_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return fs::path(path).lexically_normal();
}

std::variant<Annotations, CocoFile> read_annotation_file(const std::string& path,
                                                         const std::string& label_type) {
  const std::string type =
      label_type.empty() ? lower_case(fs::path(path).extension()) : '.' + label_type;
  if (type == ".xml") return read_voc(path);
  if (type == ".json") return read_json_annotations(path);
  if (type == ".coco") return read_coco(path);
  if (type == ".yolo") return read_text_annotations(path, TextForm::kYolo);
  if (type == ".txt")
    return read_text_annotations(path, label_type.empty() ? TextForm::kEither : TextForm::kSsd);
  fail("the annotation file ", quote(path), " is not .xml, .json or .txt; give its label_type");
}

ImageList images_of(const CocoFile& coco, const std::string& root) {
  std::vector<std::string> names;
  names.reserve(coco.images.size());
  for (const CocoFile::Image& image : coco.images) names.push_back(image.file_name);
  return ImageList::of(coco.path, root, names);
}

AnnotatedList AnnotatedList::read(const AnnotatedFiles& files, Problems* problems) {
  const std::string type = lower_case(files.label_type);
  check_label_type(type);
  const auto label_map = [&] {
    return files.label_map.empty() ? std::nullopt
                                   : std::optional(LabelMapFile::read(files.label_map));
  };
  if (names_coco_file(files.source)) {
    if (!type.empty() && type != "coco" && type != "json")
      fail(files.source, " is a COCO file, but the label_type is ", type);
    ClassLabels labels(label_map(), {});
    CocoFile coco = read_coco(files.source);
    return annotate_all(images_of(coco, files.root), problems, [&](Index i) {
      labels.assign(coco.images[i].annotations, coco);
      return std::move(coco.images[i].annotations);
    });
  }
  if (LabelMapFile::is_yaml(files.source))
    fail(files.source, " describes several splits; give the folder of one split's images");
  const auto [images, named] = ImageList::read_annotated(files.source, files.root, problems);
  ClassLabels labels(label_map(), {folder_of(files.source), images.root});
  return read(images, named, labels, type, problems);
}

AnnotatedList AnnotatedList::read(const ImageList& images, const ImageList& named,
                                  ClassLabels& labels, const std::string& type,
                                  Problems* problems) {
  AnnotationReader reader(type, labels);
  return annotate_all(images, problems, [&](Index i) {
    const bool alone = named.entries[i].name.empty();
    return reader.read(alone ? find_annotation_file(images.path(i), type) : named.path(i),
                       images.path(i));
  });
}

}  // namespace caffe
