// AnnotatedDatum, the record of a detector's database: a Datum, and the objects in its image.
#pragma once

#include "core/object.hpp"
#include "format/stored.hpp"

namespace caffe {

struct AnnotatedRecordView {
  RecordView image;
  std::optional<Objects> objects;  ///< none if the record has no annotation type
};

/// Tells an AnnotatedDatum from a plain Datum.
bool is_annotated_record(std::string_view value);

/// Also takes a plain Datum. The image's bytes are not copied: they lie in `value`.
AnnotatedRecordView parse_annotated_record(std::string_view value);
std::string serialize_annotated_record(Record image, const std::optional<Objects>& objects);

}  // namespace caffe
