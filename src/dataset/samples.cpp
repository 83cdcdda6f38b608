#include "dataset/samples.hpp"

#include <glog/logging.h>

#include <set>

#include "data/annotations/class_labels.hpp"
#include "data/entries.hpp"
#include "data/in_order.hpp"
#include "data/sample.hpp"
#include "format/files.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

class MaskedSource final : public Source {
 public:
  MaskedSource(const Dataset& data, MaskClasses classes)
      : images_(data.list_of(&Dataset::Item::image)),
        masks_(data.list_of(&Dataset::Item::labels)),
        classes_(std::move(classes)) {}

  Index size() const override { return images_.size(); }
  std::string describe(Index i) const override {
    return images_.path(i) + " with " + masks_.path(i);
  }
  StoredSample open(Index i) const override {
    const StoredSample sample{open_entry(images_, i, Pixels::kColour).image,
                              classes_.read(masks_.path(i))};
    if (sample.image.size() != sample.label_map.size()) {
      fail(images_.path(i), " is ", size_text(sample.image.size()), ", but its mask ",
           masks_.path(i), " is ", size_text(sample.label_map.size()));
    }
    return sample;
  }

 private:
  ImageList images_, masks_;
  MaskClasses classes_;
};

// The classes that the annotation files use.
class UsedClasses {
 public:
  explicit UsedClasses(const Dataset& data) : yolo_(std::nullopt, {data.root}) {
    std::set<std::string> files;
    for (const Dataset::Item& item : data.items) files.insert(data.path(item.labels));
    Problems reported_later;
    for (const std::string& file : files) {
      tolerate(&reported_later, [&] {
        std::visit([&](const auto& read) { add(read); }, read_annotation_file(file, ""));
      });
    }
  }

  std::map<std::string, double> names;  ///< each with its place in the order that the files give
  int highest_label = 0;                ///< among the classes that have only numbers

 private:
  void add(const CocoFile& coco) {
    std::set<std::string> ids;
    for (const CocoFile::Image& image : coco.images) {
      for (const Annotations::Mark& mark : image.annotations.marks) ids.insert(mark.name);
    }
    for (const auto& [id, name] : coco.categories) {
      if (ids.contains(id)) names.emplace(name, finite_number(id).value_or(0));
    }
  }

  void add(const Annotations& annotations) {
    using Classes = Annotations::Classes;
    const bool is_yolo = annotations.classes == Classes::kYolo;
    const std::optional<LabelMapFile> listed =
        is_yolo ? yolo_.names_for(folder_of(annotations.file)) : std::nullopt;
    for (const Annotations::Mark& mark : annotations.marks) {
      const int number = whole_number(mark.name).value_or(-1);
      if (annotations.classes == Classes::kNames || !finite_number(mark.name)) {
        names.emplace(mark.name, 0);
      } else if (listed && number >= 0 && number < std::ssize(listed->items)) {
        names.emplace(listed->items[number].name, number);
      } else if (!listed && number < kMostClasses) {
        highest_label = max(highest_label, is_yolo ? number + 1 : number);
      }
    }
  }

  static constexpr int kMostClasses = 10'000;
  ClassLabels yolo_;
};

std::optional<LabelMapFile> own_label_map(const Dataset& data) {
  for (const std::string& file : data.files) {
    const bool is_label_map =
        extension_of(file) == ".prototxt" && has_word(stem_of(file), {"labelmap"});
    if (!is_label_map && !LabelMapFile::is_yaml(file) && extension_of(file) != ".names" &&
        lower_case(file) != "classes.txt")
      continue;
    Problems is_something_else;
    std::optional<LabelMapFile> map;
    if (tolerate(&is_something_else, [&] { map = LabelMapFile::read(data.path(file)); }))
      return map;
  }
  return std::nullopt;
}

}  // namespace

MaskClasses find_mask_classes(const Dataset& data, const std::string& names_file, int threads) {
  MaskCensus census;
  const auto count = [&](Index i) {
    MaskCensus own;
    Problems reported_later;
    tolerate(&reported_later, [&] { own = MaskCensus::of(data.path(data.items[i].labels)); });
    return own;
  };
  in_order(std::ssize(data.items), threads, OnError::kStop, count,
           [&](Index /*i*/, const MaskCensus& own) { census.add(own); });
  const ClassTable own = ClassTable::of(data);
  if (names_file.empty()) return {census, own};
  ClassTable given = ClassTable::read(names_file);
  if (own.has_colours() && !given.has_colours() && own.rows.size() == given.rows.size()) {
    for (std::size_t i = 0; i < own.rows.size(); ++i) given.rows[i].colour = own.rows[i].colour;
  }
  return {census, given};
}

SourcePointer open_masked(const Dataset& data, MaskClasses classes) {
  return std::make_shared<MaskedSource>(data, std::move(classes));
}

LabelMapFile find_object_classes(const Dataset& data, const std::string& names_file) {
  const UsedClasses used(data);
  const LabelMapFile stated = names_file.empty() ? own_label_map(data).value_or(LabelMapFile())
                                                 : LabelMapFile::read(names_file);
  LabelMapFile classes{data.root, {LabelMapFile::background()}};
  const auto add = [&](const std::string& name) {
    classes.items.push_back({name, static_cast<int>(classes.items.size()), name});
  };
  for (int label = 1; label <= used.highest_label; ++label)
    add(stated.with_label(label) != nullptr ? stated.with_label(label)->display_name
                                            : concat("class ", label));
  std::multimap<std::pair<int, double>, std::string> ordered;
  for (const auto& [name, place] : used.names)
    ordered.emplace(
        std::pair(stated.with_name(name) != nullptr ? stated.with_name(name)->label : INT_MAX,
                  place),
        name);
  std::vector<std::string> unknown;
  for (const auto& [place, name] : ordered) {
    add(name);
    if (!names_file.empty() && place.first == INT_MAX) unknown.push_back(name);
  }
  LOG_IF(WARNING, !unknown.empty())
      << names_file << " does not rename " << quote_some(unknown, 3)
      << ", which the data set names itself; to do that, edit the label map's display_name";
  if (classes.items.size() == 1) fail("the annotation files in ", data.root, " have no objects");
  return classes;
}

AnnotatedList read_objects(const Dataset& data, const LabelMapFile& classes, Problems* problems) {
  ClassLabels labels(classes, {data.root});
  return AnnotatedList::read(data.list_of(&Dataset::Item::image),
                             data.list_of(&Dataset::Item::labels), labels, "", problems);
}

}  // namespace caffe
