#include "format/annotated_record.hpp"

#include <glog/logging.h>

#include <cmath>

#include "caffe.pb.h"
#include "format/files.hpp"
#include "format/wire.hpp"

namespace caffe {
namespace {

Objects objects_in(const AnnotatedDatum& record) {
  Objects objects;
  for (const AnnotationGroup& group : record.annotation_group()) {
    for (const Annotation& annotation : group.annotation()) {
      const NormalizedBBox& stored = annotation.bbox();
      const Box box{stored.xmin(), stored.ymin(), stored.xmax(), stored.ymax()};
      if (!std::isfinite(box.width()) || !std::isfinite(box.height()))
        fail("a box of label ", group.group_label(), " has a coordinate that is not finite");
      objects.push_back({group.group_label(), annotation.instance_id(), box, stored.difficult()});
    }
  }
  return objects;
}

void add_objects(const Objects& objects, AnnotatedDatum& record) {
  record.set_type(AnnotatedDatum::BBOX);
  AnnotationGroup* group = nullptr;
  for (const Object& object : objects) {
    if (group == nullptr || group->group_label() != object.label) {
      group = record.add_annotation_group();
      group->set_group_label(object.label);
    }
    Annotation& annotation = *group->add_annotation();
    annotation.set_instance_id(object.instance);
    NormalizedBBox& box = *annotation.mutable_bbox();
    box.set_xmin(object.box.left);
    box.set_ymin(object.box.top);
    box.set_xmax(object.box.right);
    box.set_ymax(object.box.bottom);
    box.set_difficult(object.difficult);
  }
}

}  // namespace

// Field 1 is a message here, and an integer in a Datum.
bool is_annotated_record(std::string_view value) { return value.starts_with('\x0a'); }

AnnotatedRecordView parse_annotated_record(std::string_view value) {
  if (!is_annotated_record(value)) return {parse_record(value)};
  AnnotatedDatum record;
  const auto datum = parse_all_but(AnnotatedDatum::kDatumFieldNumber, value, record);
  if (!datum) fail("the record is not a Datum or an AnnotatedDatum");
  // Scripts that write records often leave the type at its default.
  if (!record.has_type() && record.annotation_group().empty()) return {parse_record(*datum)};
  return {parse_record(*datum), objects_in(record)};
}

std::string serialize_annotated_record(Record image, const std::optional<Objects>& objects) {
  AnnotatedDatum record;
  CHECK(record.mutable_datum()->ParseFromString(serialize_record(std::move(image))));
  if (objects) add_objects(*objects, record);
  check_record_size(record.ByteSizeLong());
  return record.SerializeAsString();
}

}  // namespace caffe
