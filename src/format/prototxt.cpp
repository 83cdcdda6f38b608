#include "format/prototxt.hpp"

#include <glog/logging.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <optional>

#include "core/error.hpp"
#include "format/own_settings.hpp"
#include "format/schema.hpp"

namespace caffe {
namespace {

namespace pb = google::protobuf;

constexpr std::size_t kMostFieldsListed = 30;  // all of a block's, but not a layer's or a solver's

using Position = std::pair<int, int>;  // line and column, from 0

struct FirstParseError : pb::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view text) override {
#else
  void AddError(int line, int column, const std::string& text) override {
#endif
    if (!message.empty()) return;
    position = {line, column};
    message = text;
  }

  Position position;
  std::string message;
};

// What surrounds a position in a file that does not parse.
struct Surroundings {
  struct Opening {
    std::string name;
    int line;
  };

  struct TypedLayer {
    std::string name, type;
    int line;
  };

  /// Takes in a string field of the layer.
  void note(const std::string& name, const std::string& quoted) {
    if (name == "name" && layer.empty()) pb::io::Tokenizer::ParseString(quoted, &layer);
    if (name == "type" && layer_type.empty()) pb::io::Tokenizer::ParseString(quoted, &layer_type);
  }

  void note_type(const pb::io::Tokenizer::Token& value) {
    type_line = value.line + 1;
    if (value.type == pb::io::Tokenizer::TYPE_IDENTIFIER) v1_type = value.text;
  }

  std::vector<Opening> blocks;  ///< the blocks that are open there, outermost first
  std::string layer, layer_type;
  std::string v1_type;  ///< which stands without quotes
  int type_line = 0;
  std::vector<TypedLayer> all_layers;  ///< of the whole file
  std::string field;                   ///< the last field named before the position
  int field_line = 0;
  bool unclosed = false;  ///< whether the file ends inside a block
};

bool opens_layer(const std::string& word) { return word == "layer" || word == "layers"; }

Surroundings find_surroundings(const std::string& text, Position target) {
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstParseError ignored;
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);

  Surroundings here;
  std::optional<Surroundings> found;
  std::string word;
  std::size_t layer_depth = 0;  // the depth of the innermost open layer, or 0
  bool in_target_layer = false;
  std::vector<Surroundings::TypedLayer> all_layers;
  while (tokens.Next()) {
    const pb::io::Tokenizer::Token& token = tokens.current();
    if (!found && Position(token.line, token.column) >= target) {
      found = here;
      in_target_layer = layer_depth > 0;
    }
    const bool in_layer = layer_depth > 0 && here.blocks.size() == layer_depth;
    const bool is_type = in_layer && here.field == "type" && tokens.previous().text == ":";
    if (is_type) here.note_type(token);
    if (token.type == pb::io::Tokenizer::TYPE_IDENTIFIER) {
      word = token.text;
    } else if (token.text == ":") {
      here.field = word;
      here.field_line = token.line + 1;
    } else if (token.text == "{") {
      here.blocks.push_back({word, token.line + 1});
      if (opens_layer(word)) layer_depth = here.blocks.size();
    } else if (token.text == "}" && !here.blocks.empty()) {
      if (in_layer) {
        all_layers.push_back({here.layer, here.layer_type + here.v1_type, here.type_line});
        layer_depth = 0;
        here.layer = here.layer_type = here.v1_type = "";
        in_target_layer = false;
      }
      here.blocks.pop_back();
    } else if (token.type == pb::io::Tokenizer::TYPE_STRING && in_layer) {
      here.note(here.field, token.text);
      if (in_target_layer) found->note(here.field, token.text);  // it stands after the target
    }
  }
  Surroundings result = found.value_or(here);
  result.all_layers = std::move(all_layers);
  result.unclosed = !here.blocks.empty();
  return result;
}

const pb::Descriptor* innermost(const pb::Descriptor* type, const Surroundings& around) {
  for (const auto& block : around.blocks) {
    const pb::FieldDescriptor* field = type->FindFieldByName(block.name);
    if (field == nullptr || field->message_type() == nullptr) break;
    type = field->message_type();
  }
  return type;
}

// The text in the first quotes that follow `lead`, if the message has `lead`.
std::optional<std::string> quoted_after(const std::string& message, std::string_view lead) {
  const std::size_t found = message.find(lead);
  if (found == std::string::npos) return std::nullopt;
  const std::size_t start = message.find('"', found) + 1;
  return message.substr(start, message.find('"', start) - start);
}

// The column, from 1, of a word processor's quotation mark on a line; 0 if there is none.
std::size_t typographic_quote(std::string_view text, int line) {
  for (int i = 0; i < line; ++i) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find_first_of("#\n"));
  std::size_t first = std::string_view::npos;
  for (const char* mark : {"\u201c", "\u201d", "\u2018", "\u2019", "\u201e"}) {
    first = std::min(first, text.find(mark));
  }
  return first + 1;
}

// Fails if the net has a type that explains why `word`, at `location`, is unknown or repeated.
void blame_layer_types(const Surroundings& around, const SourceLocation& location,
                       std::string_view kind, const std::string& word, TypeCheck check_type,
                       std::string_view problem = "unknown") {
  if (check_type == nullptr) return;
  if (!around.layer_type.empty()) {
    if (const std::string fault = check_type(around.layer_type, true); !fault.empty())
      location.fail(fault, "; its ", kind, " ", quote(word), " is ", problem, " too");
  }
  for (const auto& [name, type, line] : around.all_layers) {
    const std::string fault = check_type(type, false);
    if (fault.empty()) continue;
    SourceLocation{location.file, line, name}.fail(
        fault, type == word ? ""
                            : concat("; the ", kind, " ", quote(word), " on line ", location.line,
                                     " is ", problem, " too"));
  }
}

[[noreturn]] void explain(const FirstParseError& error, const std::string& text,
                          const pb::Descriptor* root, const std::string& file,
                          TypeCheck check_type) {
  const Surroundings around = find_surroundings(text, error.position);
  SourceLocation location{file, error.position.first + 1, around.layer};
  if (const std::size_t column = typographic_quote(text, error.position.first)) {
    location.fail("column ", column, " has a typographic quote; use the plain \" character");
  }
  if (around.unclosed && !around.blocks.empty() && !error.message.starts_with("String")) {
    location.line = around.blocks.back().line;
    location.fail("the ", around.blocks.back().name,
                  " block that opens here is not closed: a \"}\" ", "is missing by line ",
                  error.position.first + 1);
  }
  const pb::Descriptor* type = innermost(root, around);
  std::vector<std::string> valid;
  if (const auto name = quoted_after(error.message, "has no field named")) {
    blame_layer_types(around, location, "field", *name, check_type);
    for (int i = 0; i < type->field_count(); ++i) valid.emplace_back(type->field(i)->name());
    const std::string owner =
        around.blocks.empty() ? concat(type->name()) : around.blocks.back().name;
    location.fail("unknown field ", quote(*name), " in ", owner,
                  did_you_mean(*name, valid, kMostFieldsListed));
  }
  const pb::FieldDescriptor* field = type->FindFieldByName(around.field);
  const auto value = quoted_after(error.message, "Unknown enumeration value");
  if (value && field != nullptr && field->enum_type() != nullptr) {
    const pb::EnumDescriptor& values = *field->enum_type();
    for (int i = 0; i < values.value_count(); ++i) valid.emplace_back(values.value(i)->name());
    // The parser has moved on to the next token, which may be on the next line.
    location.line = around.field_line;
    blame_layer_types(around, location, "value", *value, check_type);
    location.fail("unknown ", around.field, " ", quote(*value),
                  did_you_mean(*value, valid, kAllChoices));
  }
  if (const auto name = quoted_after(error.message, "Non-repeated field"))
    blame_layer_types(around, location, "field", *name, check_type, "repeated");
  const bool about_value = around.field_line == location.line && field != nullptr;
  location.fail(about_value ? around.field + ": " : "", error.message);
}

// This runs before parsing, which needs hundreds of bytes of memory for each two-byte empty block.
void check_limits(const std::string& text, const std::string& file) {
  constexpr int kDeepest = 32;
  constexpr int kMaxLayers = 100'000;
  constexpr int kMaxBlocks = 1'000'000;
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstParseError ignored;
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  int depth = 0;
  int layers = 0;
  int blocks = 0;
  int layer_depth = -1;  // the depth at which a block that opens now is a layer
  while (tokens.Next() && ignored.message.empty()) {
    const pb::io::Tokenizer::Token& token = tokens.current();
    if (token.type == pb::io::Tokenizer::TYPE_IDENTIFIER &&
        (layer_depth < 0 || depth <= layer_depth))
      layer_depth = opens_layer(token.text) ? depth : -1;
    if (token.text == "}" || token.text == ">") --depth;
    if (token.text != "{" && token.text != "<") continue;
    const SourceLocation location{file, token.line + 1};
    if (depth == layer_depth && ++layers > kMaxLayers)
      location.fail("the net has more than ", kMaxLayers, " layers, which is the limit");
    if (++depth > kDeepest)
      location.fail("blocks are nested more than ", kDeepest,
                    " deep, which is the limit; a \"}\" may be missing");
    if (++blocks > kMaxBlocks)
      location.fail("the file has more than ", kMaxBlocks, " blocks, which is the limit");
  }
}

}  // namespace

Prototxt parse_prototxt(const std::string& written, std::string_view message,
                        const std::string& file, TypeCheck check_type) {
  const std::string text = reveal_own_settings(written);
  const pb::Descriptor* type = schema().FindMessageTypeByName(std::string(message));
  CHECK(type != nullptr) << message;
  check_limits(text, file);
  Prototxt result{std::unique_ptr<pb::Message>(
                      pb::MessageFactory::generated_factory()->GetPrototype(type)->New()),
                  std::make_unique<pb::TextFormat::ParseInfoTree>()};
  FirstParseError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(result.lines.get());
  if (!parser.ParseFromString(text, result.message.get()))
    explain(error, text, type, file, check_type);
  result.origins = upgrade_nets(*result.message, [&](const WrittenAs& origin) {
    const pb::FieldDescriptor* field = type->FindFieldByName(origin.field);
    return SourceLocation{file, field != nullptr ? line_of(*result.lines, field, origin.index) : 0};
  });
  return result;
}

int line_of(const pb::TextFormat::ParseInfoTree& lines, const pb::FieldDescriptor* field,
            int index) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // its successor is in few releases
  return lines.GetLocation(field, index).line + 1;
#pragma GCC diagnostic pop
}

std::string print_prototxt(const pb::Message& message) {
  std::string text;
  CHECK(pb::TextFormat::PrintToString(message, &text));
  return hide_own_settings(text);
}

}  // namespace caffe
