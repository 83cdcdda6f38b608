// The readers of annotation files. Their errors name the file, and the line where there is one.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/bounding_box.hpp"

namespace caffe {

/// What a file says about one image.
struct Annotations {
  /// How the file refers to classes.
  enum class Classes {
    kNames,
    kLabels,
    kYolo,  ///< by their positions, from 0
  };
  struct Mark {
    std::string name;  ///< the class, as written
    Box box;
    bool difficult = false;
    int line = 0;
    int label = 0;  ///< set by ClassLabels
  };

  /// YOLO's boxes are in fractions of the image, and all others in pixels.
  bool in_pixels() const { return classes != Classes::kYolo; }

  std::string file;
  Classes classes = Classes::kNames;
  float width = 0, height = 0;  ///< as stated; 0 if not
  std::vector<Mark> marks;
};

struct CocoFile {
  struct Image {
    std::string id, file_name;
    Annotations annotations;  ///< whose names are category ids
  };
  struct Category {
    std::string id, name;
  };

  std::string path;
  std::vector<Image> images;
  std::vector<Category> categories;  ///< in the order of their ids
};

/// Pascal VOC's XML.
Annotations read_voc(const std::string& path);

enum class TextForm { kSsd, kYolo, kEither };
/// SSD's rows `label xmin ymin xmax ymax`, or YOLO's `class x y width height` and polygons.
Annotations read_text_annotations(const std::string& path, TextForm form);

/// SSD's JSON for one image, or COCO's for a data set.
std::variant<Annotations, CocoFile> read_json_annotations(const std::string& path);
CocoFile read_coco(const std::string& path);
/// Whether a file that could be a list is to be read as COCO's instead.
bool names_coco_file(const std::string& path);

/// The value of a coordinate or size. Errors call it `what`.
float parse_coordinate(std::string_view text, std::string_view what);

}  // namespace caffe
