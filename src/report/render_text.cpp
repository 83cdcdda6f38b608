#include <algorithm>
#include <bit>
#include <cmath>
#include <iomanip>

#include <boost/algorithm/string/trim.hpp>

#include "core/text.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

// A longer cell overflows its column, so that it does not widen every row.
constexpr std::size_t kMaxColumnWidth = 100;

std::size_t characters_in(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

std::string as_text(const Heading& heading) { return "\n" + printable(heading.text) + "\n"; }
std::string as_text(const Paragraph& paragraph) { return "\n" + printable(paragraph.text) + "\n"; }
std::string as_text(const Chart& /*chart*/) { return {}; }

std::string as_text(const Gallery& gallery) {
  std::string text;
  for (const Gallery::Picture& picture : gallery.pictures)
    text += "  " + printable(picture.caption) + "\n";
  return text;
}

std::string as_text(const Table& table) {
  std::vector<std::vector<std::string>> lines(1);
  for (const std::string& column : table.columns)
    lines[0].push_back(column.substr(column.starts_with('>') ? 1 : 0));
  for (const Table::Row& row : table.rows) lines.push_back(row.cells);
  std::vector<std::size_t> widths(table.columns.size());
  for (const auto& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::size_t width = characters_in(cells[i]);
      if (width <= kMaxColumnWidth) widths[i] = std::max(widths[i], width);
    }
  }
  std::string text;
  for (const auto& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], characters_in(cells[i])), ' ');
      text += "  " + (table.columns[i].starts_with('>') ? padding + printable(cells[i])
                                                        : printable(cells[i]) + padding);
    }
    boost::trim_right_if(text, boost::is_any_of(" "));
    text += '\n';
  }
  return text;
}

}  // namespace

std::string render_text(const Document& document) {
  std::string text = printable(document.title) + "\n";
  for (const auto& part : document.parts)
    text += std::visit([](const auto& each) { return as_text(each); }, part);
  return text;
}

std::string fixed(double value, int decimals) {
  return concat(std::fixed, std::setprecision(decimals), value);
}

int decimals_for(double milliseconds) {
  const double size = std::abs(milliseconds);
  if (size >= 100) return 1;
  return size >= 0.1 || size == 0 ? 2 : 3;
}

std::string with_commas(double value) {
  std::string digits = fixed(value, 0);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string percent(double fraction) {
  return fixed(std::abs(fraction) < 0.0005 ? 0 : 100 * fraction,
               std::abs(fraction) < 0.0995 ? 1 : 0) +
         "%";
}

std::string printable(std::string text) {
  for (std::size_t i = 0; i < text.size();) {
    const auto first = static_cast<unsigned char>(text[i]);
    const std::size_t length = first < 0x80 ? 1 : std::countl_one(first);
    const bool whole = first >= 0xc2 && first <= 0xf4 && i + length <= text.size() &&
                       characters_in(text.substr(i, length)) == 1;
    if (whole || (first >= ' ' && first < 0x7f)) {
      i += length;
    } else {
      text[i++] = '?';
    }
  }
  return text;
}

}  // namespace caffe
