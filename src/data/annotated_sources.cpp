#include "data/annotated_sources.hpp"

#include <map>

#include "data/annotations/annotated_list.hpp"
#include "data/database.hpp"
#include "data/entries.hpp"
#include "data/sample.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

// As the image is turned; see image_file.cpp. Only orientations 5 to 8 change an image's size.
Box turned_upright(const Box& stored, int orientation) {
  Box box{stored.top, stored.left, stored.bottom, stored.right};
  if (orientation == 6 || orientation == 7)
    box = {1 - box.right, box.top, 1 - box.left, box.bottom};
  if (orientation == 7 || orientation == 8)
    box = {box.left, 1 - box.bottom, box.right, 1 - box.top};
  return box;
}

// Puts objects in the order of a record, and numbers them.
Objects grouped(const Objects& objects) {
  std::map<int, std::size_t> group_of;
  std::vector<Objects> groups;
  for (Object object : objects) {
    const auto [found, is_new] = group_of.emplace(object.label, groups.size());
    Objects& group = is_new ? groups.emplace_back() : groups[found->second];
    object.instance = static_cast<int>(group.size());
    group.push_back(object);
  }
  Objects all;
  for (const Objects& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

class AnnotatedListSource final : public Source {
 public:
  AnnotatedListSource(AnnotatedList list, Pixels pixels)
      : images_(std::move(list.images)),
        annotations_(std::move(list.annotations)),
        pixels_(pixels == Pixels::kAsStored ? Pixels::kColour : pixels) {}

  Index size() const override { return images_.size(); }
  std::string describe(Index i) const override {
    return images_.describe(i) + " with " + annotations_[i].file;
  }

  StoredSample open(Index i) const override {
    const Opened opened = open_entry(images_, i, pixels_);
    const Annotations& annotations = annotations_[i];
    const cv::Size2f actual = opened.image.size();
    const bool is_stated = annotations.width >= 1 && annotations.height >= 1;
    const cv::Size2f frame = is_stated ? cv::Size2f(annotations.width, annotations.height) : actual;
    Objects objects = objects_in_frame(i, frame);
    if (opened.rotated && frame != actual && frame == cv::Size2f(actual.height, actual.width)) {
      const int orientation =
          read_image_header(read_file(images_.path(i))).value_or(ImageHeader{}).orientation;
      for (Object& object : objects) object.box = turned_upright(object.box, orientation);
      warn_once(*this, i, "was annotated before its EXIF rotation, so its boxes are turned too");
    } else if (frame != actual) {
      warn_once(*this, i, "is not of the size that is stated for it; its boxes are scaled to fit");
    } else if (opened.rotated) {
      warn_once(*this, i,
                "is turned upright by its EXIF rotation; check that its boxes were drawn on the "
                "upright image");
    }
    return {opened.image, {}, -1, grouped(objects)};
  }

 private:
  // `frame` is the size of the image on which the boxes were drawn.
  Objects objects_in_frame(Index i, cv::Size2f frame) const {
    const cv::Size2f unit = annotations_[i].in_pixels() ? frame : cv::Size2f(1, 1);
    Objects objects;
    for (const Annotations::Mark& mark : annotations_[i].marks) {
      const Box box{mark.box.left / unit.width, mark.box.top / unit.height,
                    mark.box.right / unit.width, mark.box.bottom / unit.height};
      objects.push_back({mark.label, 0, box, mark.difficult});
      warn_if_odd(i, mark, box, frame);
    }
    return objects;
  }

  // Each file is named once for each fault.
  void warn_if_odd(Index i, const Annotations::Mark& mark, const Box& box, cv::Size2f frame) const {
    const auto warn = [&](const std::string& caveat) {
      warn_once(describe(i), caveat,
                concat(SourceLocation{annotations_[i].file, mark.line}, ": the box (",
                       mark.box.left, ", ", mark.box.top, ", ", mark.box.right, ", ",
                       mark.box.bottom, ") of class ", quote(mark.name)));
    };
    if (box.width() < 0 || box.height() < 0) {
      warn(concat("in ", images_.path(i), " is inverted, so it has no area"));
    } else if (box.overhangs(frame.width, frame.height)) {
      warn(concat("reaches outside its image ", images_.path(i), ", of ", frame.width, "x",
                  frame.height));
    }
    if (mark.label == 0)
      warn_once(*this, i, "has an object of label 0, which detectors take for the background");
  }

  ImageList images_;
  std::vector<Annotations> annotations_;
  Pixels pixels_;
};

}  // namespace

SourcePointer open_annotated_list(AnnotatedList list, Pixels pixels) {
  return std::make_shared<AnnotatedListSource>(std::move(list), pixels);
}

SourcePointer open_annotated(const AnnotatedFiles& files, Pixels pixels, Problems* problems) {
  if (names_database(files.source)) return open_database(files.source, pixels);
  return open_annotated_list(AnnotatedList::read(files, problems), pixels);
}

}  // namespace caffe
