// Making databases from image lists, and mean images from databases.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "caffe/array.hpp"
#include "core/progress.hpp"
#include "data/list_file.hpp"
#include "data/pixels.hpp"

namespace caffe {

class Source;

struct Conversion {
  int width = 0, height = 0;  ///< both 0: no resizing
  /// If either is above 0, they replace the size: images are enlarged to a short side of
  /// `min_side`, and then shrunk to a long side of `max_side`.
  Index min_side = 0, max_side = 0;
  bool shuffle = false;  ///< lists of equal length get the same order from the same seed
  std::uint64_t seed = 1;
  bool encoded = false;
  std::string encode_type;          ///< "png" or "jpg"; if empty, the file's own format
  Pixels pixels = Pixels::kColour;  ///< only for `convert_images`
  bool check_size = false;
  bool skip_unreadable = false;
  int threads = 1;
  Progress progress;
};

/// New numbers for the classes of label maps.
struct Relabelling {
  /// Parses pairs such as "7:0, 8:1, *:255", where * stands for all other classes.
  static Relabelling parse(const std::string& text);

  std::map<int, int> ids;
  std::optional<int> others;  ///< if unset, other classes keep their numbers
};

/// These return the number of records. A database appears whole or not at all.
Index convert_images(const ImageList& images, const std::string& database, const Conversion& how);
/// `source` has the `images` with their label maps.
Index convert_image_labels(const Source& source, const ImageList& images,
                           const std::string& image_database, const std::string& label_database,
                           const Relabelling& relabelling, const Conversion& how);
/// Writes AnnotatedDatum records of `source`, whose files are the `images`.
Index convert_annotated(const Source& source, const ImageList& images, const std::string& database,
                        const Conversion& how);

Array compute_mean_image(const std::string& database, int threads, const Progress& progress);

}  // namespace caffe
