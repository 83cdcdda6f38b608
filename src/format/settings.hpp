#pragma once

#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "core/host_device.hpp"

namespace caffe {

/// Says what is wrong with a layer type, or nothing. A fork's net often comes with settings that do
/// not parse, and then the type of its layer is the thing to report. If those settings are in
/// another layer, a type that may be the user's own is not to blame.
using TypeCheck = std::string (*)(const std::string& type, bool is_same_layer);

/// One block of a prototxt file, read by field name; names and defaults are caffe.proto's.
///
/// Going through this, and not through generated classes, gives every error its line, reveals the
/// fields that nothing reads, and keeps Protocol Buffers' headers out of the other modules.
class Settings {
 public:
  /// Parses a file as the named message: "NetParameter" or "SolverParameter".
  static Settings read(const std::string& path, std::string_view message,
                       TypeCheck check_type = nullptr);

  /// Parses text made by the program. Anything wrong in it is reported at `origin`.
  static Settings parse(const std::string& text, std::string_view message,
                        const SourceLocation& origin);

  /// A copy without the `removed` fields, in which `fields`, as prototxt, replace its own, or are
  /// added to them if they repeat. It has no line numbers.
  Settings with(const std::string& fields, const std::vector<std::string>& removed = {}) const;

  /// Whether the file sets the field.
  bool has(std::string_view field) const;

  bool flag(std::string_view field) const;
  Index integer(std::string_view field) const;
  float number(std::string_view field) const;
  /// A string, or the name of an enum value.
  std::string text(std::string_view field) const;
  /// If the file omits the block, all its fields have their defaults.
  Settings block(std::string_view field) const;

  std::vector<bool> flags(std::string_view field) const;
  std::vector<Index> integers(std::string_view field) const;
  std::vector<float> numbers(std::string_view field) const;
  std::vector<std::string> texts(std::string_view field) const;
  std::vector<Settings> blocks(std::string_view field) const;

  /// An integer that must be at least `minimum`.
  Index at_least(std::string_view field, Index minimum) const;
  /// A number that must lie from `low` to `high`.
  float within(std::string_view field, float low,
               float high = std::numeric_limits<float>::infinity()) const;
  /// A string that must not be empty.
  std::string required_text(std::string_view field) const;
  /// The position of a string among `choices`, which must hold it.
  std::size_t choice(std::string_view field, const std::vector<std::string>& choices) const;

  /// Where the block opens, or where one of its fields stands.
  const SourceLocation& location() const;
  SourceLocation location(std::string_view field, int index = 0) const;

  /// Marks a field and everything inside it as handled, so that `warn_unread` ignores it.
  void skip(std::string_view field) const;
  /// Warns of fields that the file sets but that nothing has read, once for each kind of field.
  void warn_unread() const;

  /// The fields that the file sets.
  std::vector<std::string> fields() const;
  /// Those of them that something has read.
  std::vector<std::string> used_fields() const;
  /// A field as one line of prototxt.
  std::string print(std::string_view field) const;
  /// All the block's fields as one line of prototxt.
  std::string print() const;
  /// The same, with a line for each field.
  std::string print_lines() const;
  /// The block in Protocol Buffers' binary form.
  std::string serialize() const;

  struct Block;

 private:
  explicit Settings(std::shared_ptr<const Block> block) : block_(std::move(block)) {}
  Settings child(std::string_view field, int index) const;

  std::shared_ptr<const Block> block_;
};

/// Quotes and escapes text as a prototxt string.
std::string prototxt_string(const std::string& text);

}  // namespace caffe
