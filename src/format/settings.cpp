#include "format/settings.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "format/files.hpp"
#include "format/named_files.hpp"
#include "format/prototxt.hpp"

namespace caffe {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

// Ways to tune the old engines. They never change a result, so ignoring them needs no warning.
constexpr std::array kSpeedHints = {"cache",
                                    "conv_algos_override",
                                    "cudnn_convolution_algo_seeker",
                                    "cudnn_math_override",
                                    "default_conv_algos_override",
                                    "default_cudnn_math_override",
                                    "eltwise_mem_sharing",
                                    "engine",
                                    "force_nd_im2col",
                                    "layer_wise_reduce",
                                    "parser_threads",
                                    "precache",
                                    "prefetch",
                                    "reduce_buckets",
                                    "stable_prod_grad",
                                    "threads",
                                    "use_gpu_transform"};

enum class Use { kRead, kSkipped };

struct Document {
  explicit Document(Prototxt file) : parsed(std::move(file)) { name_layers(*parsed.message); }

  Prototxt parsed;
  std::map<std::pair<const pb::Message*, const Field*>, Use> uses;
  std::set<const Field*> warned;
};

constexpr int kSingle = -1;  // the index of a field that is not repeated

}  // namespace

struct Settings::Block {
  const Field* describe(std::string_view name) const {
    const Field* field = message.GetDescriptor()->FindFieldByName(std::string(name));
    CHECK(field != nullptr) << message.GetTypeName() << " has no field " << name;
    return field;
  }
  const Field* use(std::string_view name) const {
    const Field* field = describe(name);
    document->uses.try_emplace({&message, field}, Use::kRead);
    return field;
  }
  const pb::Reflection& values() const { return *message.GetReflection(); }

  Index integer(const Field* f, int i) const {
    const pb::Reflection& v = values();
    if (f->cpp_type() == Field::CPPTYPE_INT32) {
      return i == kSingle ? v.GetInt32(message, f) : v.GetRepeatedInt32(message, f, i);
    }
    if (f->cpp_type() == Field::CPPTYPE_UINT32) {
      return i == kSingle ? v.GetUInt32(message, f) : v.GetRepeatedUInt32(message, f, i);
    }
    return i == kSingle ? v.GetInt64(message, f) : v.GetRepeatedInt64(message, f, i);
  }

  template <class Get>
  auto list(std::string_view name, const Get& get) const {
    const Field* field = use(name);
    std::vector<decltype(get(field, 0))> items;
    const int count = values().FieldSize(message, field);
    items.reserve(count);
    for (int i = 0; i < count; ++i) items.push_back(get(field, i));
    return items;
  }

  bool holds_default(const Field* field) const {
    if (field->is_repeated() || field->cpp_type() == Field::CPPTYPE_MESSAGE) return false;
    const pb::Message* blank = values().GetMessageFactory()->GetPrototype(message.GetDescriptor());
    std::string written;
    std::string otherwise;
    pb::TextFormat::PrintFieldValueToString(message, field, kSingle, &written);
    pb::TextFormat::PrintFieldValueToString(*blank, field, kSingle, &otherwise);
    return written == otherwise;
  }

  std::shared_ptr<Document> document;
  const pb::Message& message;
  const pb::TextFormat::ParseInfoTree* lines;  // null where the file has nothing to point at
  SourceLocation location;
  // The message type as written in the file, which differs in an upgraded net.
  const pb::Descriptor* written = message.GetDescriptor();
};

std::string prototxt_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? concat("\\0", c / 8, c % 8) : std::string(1, c);
  }
  return quoted + '"';
}

Settings Settings::read(const std::string& path, std::string_view message, TypeCheck check_type) {
  const auto document =
      std::make_shared<Document>(parse_prototxt(read_text_file(path), message, path, check_type));
  const Prototxt& parsed = document->parsed;
  locate_named_files(*parsed.message, path);
  return Settings(
      std::make_shared<Block>(Block{document, *parsed.message, parsed.lines.get(), {path}}));
}

Settings Settings::parse(const std::string& text, std::string_view message,
                         const SourceLocation& origin) {
  const auto document = std::make_shared<Document>(parse_prototxt(text, message, origin.file));
  return Settings(
      std::make_shared<Block>(Block{document, *document->parsed.message, nullptr, origin}));
}

Settings Settings::with(const std::string& fields, const std::vector<std::string>& removed) const {
  const std::unique_ptr<pb::Message> copy(block_->message.New());
  copy->CopyFrom(block_->message);
  for (const std::string& field : removed)
    block_->values().ClearField(copy.get(), block_->describe(field));
  CHECK(pb::TextFormat::MergeFromString(fields, copy.get())) << fields;
  std::string text;
  CHECK(pb::TextFormat::PrintToString(*copy, &text));
  return parse(text, copy->GetDescriptor()->name(), location());
}

bool Settings::has(std::string_view field) const {
  const Field* f = block_->use(field);
  return f->is_repeated() ? block_->values().FieldSize(block_->message, f) > 0
                          : block_->values().HasField(block_->message, f);
}

bool Settings::flag(std::string_view field) const {
  return block_->values().GetBool(block_->message, block_->use(field));
}

Index Settings::integer(std::string_view field) const {
  return block_->integer(block_->use(field), kSingle);
}

float Settings::number(std::string_view field) const {
  const float value = block_->values().GetFloat(block_->message, block_->use(field));
  if (std::isnan(value)) location(field).fail(field, " is not a number");
  return value;
}

std::string Settings::text(std::string_view field) const {
  const Field* f = block_->use(field);
  if (f->enum_type() == nullptr) return block_->values().GetString(block_->message, f);
  return concat(block_->values().GetEnum(block_->message, f)->name());  // a view in newer protobufs
}

Settings Settings::child(std::string_view field, int index) const {
  const Block& parent = *block_;
  const Field* f = parent.use(field);
  const pb::Message& message = index == kSingle
                                   ? parent.values().GetMessage(parent.message, f)
                                   : parent.values().GetRepeatedMessage(parent.message, f, index);
  const LayerOrigins& origins = parent.document->parsed.origins;
  const auto origin = origins.find(&message);
  const bool is_layer = origin != origins.end();
  const auto [written_name, written_index] =
      is_layer ? origin->second : WrittenAs{std::string(field), index};
  Block inner{parent.document, message, nullptr, location(written_name, written_index)};
  if (is_layer)
    inner.location.layer = message.GetReflection()->GetString(message, inner.describe("name"));
  const Field* written = parent.written->FindFieldByName(written_name);
  if (parent.lines != nullptr && written != nullptr && written->message_type() != nullptr) {
    inner.lines = parent.lines->GetTreeForNested(written, written_index);
    inner.written = written->message_type();
  }
  return Settings(std::make_shared<Block>(std::move(inner)));
}

Settings Settings::block(std::string_view field) const { return child(field, kSingle); }

std::vector<bool> Settings::flags(std::string_view field) const {
  return block_->list(field, [&](const Field* f, int i) {
    return block_->values().GetRepeatedBool(block_->message, f, i);
  });
}

std::vector<Index> Settings::integers(std::string_view field) const {
  return block_->list(field, [&](const Field* f, int i) { return block_->integer(f, i); });
}

std::vector<float> Settings::numbers(std::string_view field) const {
  return block_->list(field, [&](const Field* f, int i) {
    return block_->values().GetRepeatedFloat(block_->message, f, i);
  });
}

std::vector<std::string> Settings::texts(std::string_view field) const {
  return block_->list(field, [&](const Field* f, int i) {
    if (f->enum_type() == nullptr) return block_->values().GetRepeatedString(block_->message, f, i);
    return concat(block_->values().GetRepeatedEnum(block_->message, f, i)->name());
  });
}

std::vector<Settings> Settings::blocks(std::string_view field) const {
  return block_->list(field, [&](const Field* /*f*/, int i) { return child(field, i); });
}

Index Settings::at_least(std::string_view field, Index minimum) const {
  const Index value = integer(field);
  if (value >= minimum) return value;
  if (!has(field)) location().fail(field, " is missing");
  location(field).fail(field, " is ", value, "; it must be at least ", minimum);
}

float Settings::within(std::string_view field, float low, float high) const {
  const float value = number(field);
  if (value >= low && value <= high) return value;
  location(field).fail(
      field, " is ", value, "; it must be ",
      std::isinf(high) ? concat("at least ", low) : concat("from ", low, " to ", high));
}

std::string Settings::required_text(std::string_view field) const {
  std::string value = text(field);
  if (value.empty()) location(field).fail(field, has(field) ? " is empty" : " is missing");
  return value;
}

std::size_t Settings::choice(std::string_view field,
                             const std::vector<std::string>& choices) const {
  const std::string value = required_text(field);
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return found - choices.begin();
  location(field).fail("unknown ", field, " ", quote(value),
                       did_you_mean(value, choices, kAllChoices));
}

const SourceLocation& Settings::location() const { return block_->location; }

SourceLocation Settings::location(std::string_view field, int index) const {
  SourceLocation result = block_->location;
  const Field* f = block_->written->FindFieldByName(std::string(field));
  if (block_->lines == nullptr || f == nullptr) return result;
  if (const int line = line_of(*block_->lines, f, f->is_repeated() ? index : kSingle))
    result.line = line;
  return result;
}

void Settings::skip(std::string_view field) const {
  const Field* f = block_->describe(field);
  block_->document->uses[{&block_->message, f}] =
      f->message_type() != nullptr ? Use::kSkipped : Use::kRead;
}

std::vector<std::string> Settings::fields() const {
  std::vector<const Field*> present;
  block_->values().ListFields(block_->message, &present);
  std::vector<std::string> names;
  names.reserve(present.size());
  for (const Field* field : present) names.emplace_back(field->name());
  return names;
}

std::vector<std::string> Settings::used_fields() const {
  std::vector<std::string> names = fields();
  std::erase_if(names, [&](const std::string& name) {
    const auto use = block_->document->uses.find({&block_->message, block_->describe(name)});
    return use == block_->document->uses.end() || use->second != Use::kRead;
  });
  return names;
}

std::string Settings::print(std::string_view field) const {
  const Field* f = block_->describe(field);
  pb::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::vector<std::string> entries;
  for (int i = 0; i < (f->is_repeated() ? block_->values().FieldSize(block_->message, f) : 1);
       ++i) {
    std::string value;
    printer.PrintFieldValueToString(block_->message, f, f->is_repeated() ? i : kSingle, &value);
    entries.push_back(f->message_type() != nullptr ? concat(field, " { ", value, "}")
                                                   : concat(field, ": ", value));
  }
  return join(entries, " ");
}

std::string Settings::print() const {
  pb::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  CHECK(printer.PrintToString(block_->message, &text));
  return text;
}

std::string Settings::print_lines() const { return print_prototxt(block_->message); }

std::string Settings::serialize() const { return block_->message.SerializePartialAsString(); }

void Settings::warn_unread() const {
  Document& document = *block_->document;
  std::vector<const Field*> present;
  block_->values().ListFields(block_->message, &present);
  for (const Field* field : present) {
    const std::string name(field->name());
    const bool is_block = field->cpp_type() == Field::CPPTYPE_MESSAGE;
    const auto use = document.uses.find({&block_->message, field});
    if (use == document.uses.end()) {
      const bool hint = std::ranges::find(kSpeedHints, name) != kSpeedHints.end();
      if (hint || block_->holds_default(field)) continue;
      if (is_block || document.warned.insert(field).second) {
        location(name).warn(name, " has no effect here");
      }
      skip(name);
    } else if (is_block && use->second == Use::kRead) {
      for (const Settings& inner : field->is_repeated() ? blocks(name) : std::vector{block(name)}) {
        inner.warn_unread();
      }
    }
  }
}

}  // namespace caffe
