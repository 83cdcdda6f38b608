#include "layers/dialect_export.hpp"

namespace caffe {

void ExportedLayer::set(const std::string& block, const std::string& field,
                        const std::string& value) {
  unset(block, field);
  blocks[block].push_back(concat(field, ": ", value));
}

void ExportedLayer::unset(const std::string& block, const std::string& field) {
  std::erase_if(blocks[block],
                [&](const std::string& line) { return line.starts_with(field + ":"); });
}

std::string ExportedLayer::prototxt() const {
  std::string lines = concat("layer {\n  name: ", prototxt_string(weights.name), "\n  type: \"",
                             weights.type, "\"\n");
  for (const std::string& bottom : weights.bottoms)
    lines += concat("  bottom: ", prototxt_string(bottom), '\n');
  for (const std::string& top : weights.tops)
    lines += concat("  top: ", prototxt_string(top), '\n');
  if (trains) lines += "  phase: TRAIN\n";
  for (const auto& [block, fields] : blocks) {
    if (!fields.empty())
      lines += concat("  ", block, " {\n    ", join(fields, "\n    "), "\n  }\n");
  }
  return lines + "}\n";
}

void DialectExport::refuse(const std::string& what) const {
  fail(dialect_name(dialect), " has no ", what);
}

}  // namespace caffe
