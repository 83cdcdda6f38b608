#include <algorithm>
#include <cmath>

#include "data/annotations/annotations.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

constexpr float kLargestCoordinate = 1e9;
constexpr float kLargestFraction = 2;  // a box may hang over the border

struct TextRow {
  std::string name;
  std::vector<float> numbers;
  SourceLocation location;
};

// Commas separate only where spaces do not, so that a decimal comma is an error.
TextRow parse_row(const TextLine& line) {
  std::string text = line.text;
  const std::string_view separators = text.find_first_of(" \t") != std::string::npos ? "\t" : ",;";
  std::ranges::replace_if(
      text, [&](char c) { return separators.find(c) != std::string_view::npos; }, ' ');
  TextRow row{.location = line.location};
  for (const std::string& written : split(text, ' ')) {
    const std::string_view word = trim(written, ",;\"");
    if (word.empty()) continue;
    if (row.name.empty()) {
      row.name = word;
    } else {
      row.numbers.push_back(parse_coordinate(word, "a coordinate"));
    }
  }
  return row;
}

bool in_fractions(const TextRow& row) {
  return std::ranges::all_of(row.numbers, [](float x) { return x < kLargestFraction; });
}

// As pixels, these boxes would be specks in one corner.
bool look_like_yolo(const std::vector<TextRow>& rows) {
  const Index specks = std::ranges::count_if(rows, [](const TextRow& row) {
    return in_fractions(row) &&
           std::ranges::any_of(row.numbers, [](float x) { return x != std::floor(x); });
  });
  return specks > 0 && 2 * specks >= std::ssize(rows);
}

Box ssd_box(const TextRow& row) {
  const std::vector<float>& x = row.numbers;
  if (x.size() != 4) {
    row.location.fail("the row has ", counted(x.size() + 1, "value"),
                      "; it must be: label xmin ymin xmax ymax");
  }
  return {x[0], x[1], x[2], x[3]};
}

Box yolo_box(const TextRow& row) {
  const std::vector<float>& x = row.numbers;
  if (!in_fractions(row)) {
    row.location.fail("YOLO's coordinates are fractions of the image, but these reach ",
                      std::ranges::max(x),
                      x.size() == 4 ? "; for corners in pixels, the label_type is txt"
                                    : "; rows with keypoints are not supported");
  }
  if (x.size() == 4 || x.size() == 5)  // the fifth is a confidence
    return {x[0] - x[2] / 2, x[1] - x[3] / 2, x[0] + x[2] / 2, x[1] + x[3] / 2};
  if (x.size() < 4 || x.size() % 2 != 0) {
    row.location.fail("the row has ", counted(x.size() + 1, "value"),
                      "; it must be a class, then x y width height or the points of a polygon");
  }
  Box box{x[0], x[1], x[0], x[1]};
  for (std::size_t i = 2; i < x.size(); i += 2) {
    box = {min(box.left, x[i]), min(box.top, x[i + 1]), max(box.right, x[i]),
           max(box.bottom, x[i + 1])};
  }
  return box;
}

}  // namespace

float parse_coordinate(std::string_view text, std::string_view what) {
  if (text.empty()) fail(what, " is missing");
  const std::optional<double> number = finite_number(text);
  if (!number) fail(what, " is ", quote(text), ", which is not a finite number");
  if (std::abs(*number) > kLargestCoordinate)
    fail(what, " is ", *number, ", which is far outside any image");
  return static_cast<float>(*number);
}

Annotations read_text_annotations(const std::string& path, TextForm form) {
  std::vector<TextRow> rows;
  for (const TextLine& line : read_text_lines(path)) {
    if (line.text.starts_with('#')) continue;
    TextRow row = line.location.with_context([&] { return parse_row(line); });
    if (!row.name.empty()) rows.push_back(std::move(row));
  }
  const bool yolo = form == TextForm::kYolo || (form == TextForm::kEither && look_like_yolo(rows));
  if (form == TextForm::kSsd && look_like_yolo(rows) && std::ranges::all_of(rows, in_fractions))
    fail(path, " has fractions of the image, not pixels; for YOLO's files, the label_type is yolo");
  Annotations annotations{path, yolo ? Annotations::Classes::kYolo : Annotations::Classes::kLabels};
  for (const TextRow& row : rows) {
    annotations.marks.push_back(
        {.name = row.name, .box = yolo ? yolo_box(row) : ssd_box(row), .line = row.location.line});
  }
  return annotations;
}

}  // namespace caffe
