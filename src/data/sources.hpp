// The sources of samples: image lists and databases.
#pragma once

#include <memory>
#include <string>

#include "data/list_file.hpp"
#include "data/pixels.hpp"

namespace caffe {

class Source;
using SourcePointer = std::shared_ptr<const Source>;

/// Images, each with the class numbers on its line.
SourcePointer open_list(ImageList images, Pixels pixels);
/// Images and label maps, paired by position. A pairing that looks wrong goes to `problems`, if
/// given.
SourcePointer open_list_pair(ImageList images, ImageList labels, Pixels pixels = Pixels::kColour,
                             Problems* problems = nullptr);
/// Images, each with a label map that is filled with the class number on its line.
SourcePointer open_list_with_uniform_maps(ImageList images, Pixels pixels);

/// Its records are Datum or AnnotatedDatum.
SourcePointer open_database(const std::string& path, Pixels pixels);
/// The same, for a reader that needs class numbers: a detector's database is refused.
SourcePointer open_labelled_database(const std::string& path, Pixels pixels);
SourcePointer open_database_pair(const std::string& images, const std::string& labels,
                                 Pixels pixels, Problems* problems = nullptr);

/// A source with only the samples at the indices `kept`.
SourcePointer selection(SourcePointer source, std::vector<Index> kept);
/// Reads every sample once, and leaves out those that fail, with a warning and a count.
SourcePointer without_unreadable(SourcePointer source, int threads);

}  // namespace caffe
