#include "format/label_map.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <set>

#include "format/files.hpp"
#include "format/settings.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

using ClassItem = LabelMapFile::Item;

template <class Value, class Field>
const ClassItem* last_with(const std::vector<ClassItem>& items, const Value& value, Field field) {
  const auto found = std::ranges::find(items.rbegin(), items.rend(), value, field);
  return found != items.rend() ? &*found : nullptr;
}

// Names may contain spaces, so the label is the first field after the first that is a number.
std::optional<ClassItem> labelled_item(std::string_view line, std::string_view delimiters) {
  const auto cell = [&](std::string_view text) {
    return std::string(trim(text, concat(delimiters, " \t\"")));
  };
  for (std::size_t gap = line.find_first_of(delimiters); gap != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(delimiters, gap + 1);
    if (const std::optional<int> label = whole_number(trim(line.substr(gap + 1, end - gap - 1)))) {
      const std::string name = cell(line.substr(0, gap));
      const std::string shown = cell(line.substr(std::min(end, line.size())));
      return ClassItem{name, *label, shown.empty() ? name : shown};
    }
    gap = end;
  }
  return std::nullopt;
}

ClassItem unlabelled_item(const TextLine& line, std::string_view delimiters, int label) {
  const std::string name(trim(line.text, delimiters));
  const std::size_t gap = name.find_first_of(delimiters);
  if (gap != std::string::npos && name[gap] != ' ')
    line.location.fail("the label in ", quote(line.text), " is not a whole number");
  return {name, label, name};
}

// They are a list, or a map from the classes' numbers.
std::map<int, std::string> names_in_yaml(const std::string& path) try {
  const YAML::Node file = YAML::Load(read_text_file(path));
  if (!file.IsMap() || !file["names"] || file["names"].size() == 0)
    fail(path, " has no list of the classes' names");
  if (file["names"].IsMap()) return file["names"].as<std::map<int, std::string>>();
  std::map<int, std::string> names;
  for (const YAML::Node& name : file["names"]) names.emplace(names.size(), name.as<std::string>());
  return names;
} catch (const YAML::Exception& error) {
  SourceLocation{path, error.mark.line + 1}.fail("the names cannot be read: ", error.msg);
}

}  // namespace

LabelMapFile LabelMapFile::read(const std::string& path) {
  if (is_yaml(path)) return read_yaml(path, /*with_background=*/true);
  const std::string text = read_text_file(path);
  if (!path.ends_with(".prototxt") && text.find('{') == std::string::npos)
    return read_table(path, "", /*with_background=*/true);
  LabelMapFile map{path};
  for (const Settings& item : Settings::parse(text, "LabelMap", {path}).blocks("item")) {
    const std::string name(trim(item.text("name")));
    if (!item.has("label")) fail(path, ": the item ", quote(name), " has no label");
    map.items.push_back({name, static_cast<int>(item.integer("label")),
                         item.has("display_name") ? item.text("display_name") : name});
  }
  if (map.items.empty()) fail("the label map ", path, " is empty");
  return map;
}

LabelMapFile LabelMapFile::read_table(const std::string& path, std::string_view delimiters,
                                      bool with_background) {
  const std::vector<TextLine> lines = read_text_lines(path);
  if (lines.empty()) fail("the list of classes ", path, " is empty");
  const bool labelled = labelled_item(lines[0].text, delimiters).has_value();
  LabelMapFile map{path};
  if (with_background) map.items.push_back(background());
  for (const TextLine& line : lines) {
    const std::optional<ClassItem> stated = labelled_item(line.text, delimiters);
    if (stated.has_value() != labelled) {
      line.location.fail(quote(line.text), labelled ? " has no label" : " has a label",
                         ", unlike the first line; if a name ends in a number, use -delimiter");
    }
    const ClassItem item =
        stated ? *stated : unlabelled_item(line, delimiters, static_cast<int>(map.items.size()));
    if (item.name.empty()) line.location.fail("the name is missing in ", quote(line.text));
    if (with_background && item.name == background().name) continue;
    if (with_background && item.label == 0)
      line.location.fail(quote(item.name), " has label 0, which is the background's");
    map.items.push_back(item);
  }
  return map;
}

std::vector<std::string> yaml_paths(const std::string& path, const std::string& split) try {
  const YAML::Node paths = YAML::Load(read_text_file(path))[split];
  return paths.IsScalar() ? std::vector{paths.Scalar()} : paths.as<std::vector<std::string>>();
} catch (const YAML::Exception&) {
  return {};
}

LabelMapFile LabelMapFile::read_yaml(const std::string& path, bool with_background) {
  LabelMapFile map{path};
  if (with_background) map.items.push_back(background());
  int expected = 0;
  for (const auto& [number, name] : names_in_yaml(path)) {
    if (number != expected++)
      fail(path, ": its names must be numbered from 0 without gaps, but ", quote(name), " is ",
           number);
    map.items.push_back({name, static_cast<int>(map.items.size()), name});
  }
  return map;
}

void LabelMapFile::write(const std::string& to) const {
  std::string text;
  for (const auto& [name, label, display_name] : items) {
    text += concat("item {\n  name: ", prototxt_string(name), "\n  label: ", label,
                   "\n  display_name: ", prototxt_string(display_name), "\n}\n");
  }
  write_file(to, text);
}

const ClassItem* LabelMapFile::with_label(int label) const {
  return last_with(items, label, &Item::label);
}

const ClassItem* LabelMapFile::with_name(std::string_view name) const {
  return last_with(items, name, &Item::name);
}

const ClassItem* LabelMapFile::with_display_name(std::string_view name) const {
  return last_with(items, name, &Item::display_name);
}

void LabelMapFile::require_unique_names() const {
  std::set<std::string_view> seen;
  for (const Item& item : items) {
    if (!seen.insert(item.name).second)
      fail("the label map ", path, " has a duplicate name: ", quote(item.name));
  }
}

}  // namespace caffe
