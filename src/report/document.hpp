// A command's report, independent of whether it is rendered as text or as HTML. All strings
// are plain text, and may be the user's: each renderer escapes them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace caffe {

struct Heading {
  std::string text;
};

struct Paragraph {
  std::string text;
  bool strong = false;
};

struct Table {
  struct Row {
    std::vector<std::string> cells;
    std::vector<double> bars;    ///< one length for each name in `legend`
    std::vector<double> shades;  ///< none, or for each cell how dark it is, from 0 to 1
  };

  std::vector<std::string> columns;  ///< a leading '>' aligns one to the right
  std::vector<Row> rows;
  std::vector<std::string> legend;
};

/// Curves over iterations. A terminal shows neither these nor a table's bars.
struct Chart {
  struct Curve {
    std::string name;
    std::vector<std::pair<double, double>> points;
  };

  std::string title;
  std::vector<Curve> curves;
  std::optional<std::pair<double, double>> best;  ///< a point to mark
};

/// A terminal shows only their captions.
struct Gallery {
  struct Picture {
    std::string jpeg, caption;
  };
  struct Key {
    std::string name;
    std::array<int, 3> rgb;
  };

  std::vector<Picture> pictures;
  std::vector<Key> legend;
};

struct Document {
  std::string title;
  std::vector<std::variant<Heading, Paragraph, Table, Chart, Gallery>> parts;
};

std::string render_text(const Document& document);

struct PageOptions {
  bool reloads = false;
  std::string data;  ///< JSON that `page_data` gets back
};
/// One page, with no scripts, that needs no other file.
std::string render_html(const Document& document, const PageOptions& options = {});
std::string page_data(const std::string& page);

std::string fixed(double value, int decimals);
/// Enough to tell times of this size apart.
int decimals_for(double milliseconds);
inline std::string milliseconds_text(double milliseconds) {
  return fixed(milliseconds, decimals_for(milliseconds));
}
std::string percent(double fraction);
/// As in "1,234,567".
std::string with_commas(double value);
/// With control characters and broken UTF-8 replaced, so that a name cannot send terminal escapes.
std::string printable(std::string text);

}  // namespace caffe
