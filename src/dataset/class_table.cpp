#include "dataset/class_table.hpp"

#include <algorithm>
#include <boost/tokenizer.hpp>
#include <set>

#include "data/image_file.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

constexpr std::string_view kCellSeparators = ",;\t";

struct Fields {
  std::vector<std::string> words;
  std::vector<int> numbers;
};

Fields fields_of(std::string line, std::string_view separators) {
  std::ranges::replace_if(
      line, [&](char c) { return separators.find(c) != std::string_view::npos; }, '\t');
  Fields fields;
  for (const std::string& spaced : split(line, '\t')) {
    const std::string field(trim(spaced, " "));
    if (const std::optional<int> number = whole_number(field)) {
      fields.numbers.push_back(*number);
    } else if (!field.empty()) {
      fields.words.push_back(field);
    }
  }
  return fields;
}

// Spaces separate fields only if nothing else does, since a name may be "COVID 19".
ClassTable::Row parse_row(const std::string& line) {
  Fields fields = fields_of(line, ",;:\"()[]");
  if (fields.numbers.empty() || fields.numbers.size() == 2) fields = fields_of(line, " ,;:\"()[]");
  const auto& [words, numbers] = fields;
  if (numbers.empty() || words.empty()) return {line};
  ClassTable::Row row{join(words, " ")};
  if (numbers.size() % 3 == 1) row.number = numbers[0];
  if (const auto rgb = numbers.rbegin(); numbers.size() >= 3)
    row.colour = cv::Vec3i(rgb[0], rgb[1], rgb[2]);
  return row;
}

std::vector<std::string> cells_of(const std::string& line, char separator) {
  const boost::tokenizer cells(line, boost::escaped_list_separator<char>("", {separator}, "\""));
  return {cells.begin(), cells.end()};
}

// Other columns of text, such as a category, are no part of the name. Line 0 is the header.
void take_names_from_their_column(const std::vector<std::string>& lines,
                                  std::vector<ClassTable::Row>& rows) {
  const char separator = lines[0][lines[0].find_first_of(kCellSeparators)];
  const std::vector<std::string> headings = cells_of(lines[0], separator);
  const auto heading = std::ranges::find_if(
      headings, [](const std::string& text) { return has_word(text, {"name"}); });
  for (std::size_t i = 1; heading != headings.end() && i < lines.size(); ++i) {
    const std::vector<std::string> cells = cells_of(lines[i], separator);
    const bool lists_an_image = has_image_extension(rows[i].name);  // `of` looks for that
    if (cells.size() == headings.size() && !lists_an_image)
      rows[i].name = trim(cells[heading - headings.begin()], " ");
  }
}

bool names_classes(const std::string& file) {
  const std::string extension = extension_of(file);
  const std::string stem = stem_of(file);
  return extension == ".names" ||
         ((extension == ".txt" || extension == ".csv") && !split_named(stem) &&
          has_word(stem, {"classes", "class", "names", "labels", "labelmap", "colors", "colours"}));
}

}  // namespace

ClassTable ClassTable::read(const std::string& path) {
  ClassTable table{path};
  std::vector<std::string> lines;
  for (const TextLine& line : read_text_lines(path)) {
    if (!line.text.starts_with('#') && line.text != "__ignore__")  // LabelMe's is class -1
      table.rows.push_back(parse_row(lines.emplace_back(line.text)));
  }
  const auto form_of = [](const Row& row) {
    return std::pair(row.number.has_value(), row.colour.has_value());
  };
  const auto all_alike = [&](auto first) {
    return std::all_of(first, table.rows.end(),
                       [&](const Row& row) { return form_of(row) == form_of(*first); });
  };
  std::set<std::string> names;
  for (const Row& row : table.rows) names.insert(row.name);
  // As in "grade 1" and "grade 2".
  const bool needs_numbers = names.size() < lines.size() && !table.has_colours() &&
                             lines[0].starts_with(table.rows[0].name + ' ');
  if (all_alike(table.rows.begin()) && !needs_numbers) return table;
  if (form_of(table.rows[0]) == form_of({}) && all_alike(table.rows.begin() + 1) &&
      lines[0].find_first_of(kCellSeparators) != std::string::npos) {
    take_names_from_their_column(lines, table.rows);
    table.rows.erase(table.rows.begin());  // a header
    return table;
  }
  for (std::size_t i = 0; i < lines.size(); ++i)
    table.rows[i] = {lines[i]};  // the numbers are part of the names
  return table;
}

ClassTable ClassTable::of(const Dataset& data) {
  std::vector<std::string> files;
  std::ranges::copy_if(data.files, std::back_inserter(files), names_classes);
  std::ranges::stable_sort(files, {},
                           [](const std::string& file) { return folders_of(file).size(); });
  for (const std::string& file : files) {
    ClassTable table = read(data.path(file));
    if (!table.rows.empty() && !has_image_extension(table.rows.back().name)) return table;
  }
  return {};
}

}  // namespace caffe
