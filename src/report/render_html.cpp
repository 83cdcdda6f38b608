#include <algorithm>
#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <cmath>

#include "core/text.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

constexpr std::string_view kStyle = R"(
body { font: 15px/1.4 system-ui, sans-serif; color: #222; background: #fff; margin: 2em auto; max-width: 76em; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.1em; margin: 1.8em 0 .4em }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 9px; text-align: left; border-bottom: 1px solid #e6e6e6; overflow-wrap: break-word; max-width: 24em }
.number { text-align: right; white-space: nowrap } .bars { width: 220px; min-width: 220px }
.bar { height: 7px; margin: 1px 0 } .key { display: inline-block; margin-right: .9em; font-weight: normal }
.key b { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
figure { display: inline-block; vertical-align: top; width: 540px; max-width: 100%; margin: 1em 1.5em 0 0; font-size: 13px }
figcaption { font-weight: bold; font-size: 15px } svg { width: 100% } svg text { font-size: 11px; fill: #555 }
figure.picture { width: min-content; min-width: 14em; margin-right: 1em } .picture img { display: block; max-width: 90vw }
.picture figcaption { font-weight: normal; font-size: 13px; overflow-wrap: anywhere })";
constexpr std::string_view kDataStart = R"(<script type="application/json">)";

std::string escaped(const std::string& text) {
  std::string html;
  for (const char c : printable(text))
    html += std::string_view("<>&\"'").find(c) != std::string_view::npos ? concat("&#", int{c}, ";")
                                                                         : concat(c);
  return html;
}

// Hues a golden angle apart stay distinct for a few dozen curves.
std::string colour(std::size_t i) {
  return concat("hsl(", (210 + 137 * i) % 360, ",65%,", i / 5 % 2 == 0 ? 45 : 62, "%)");
}

std::string key(const std::string& colour, const std::string& name) {
  return concat("<span class=key><b style=\"background:", colour, "\"></b>", escaped(name),
                "</span>");
}

std::string base64(const std::string& bytes) {
  namespace iterators = boost::archive::iterators;
  using Digits = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
  return std::string(Digits(bytes.data()), Digits(bytes.data() + bytes.size())) +
         std::string((3 - bytes.size() % 3) % 3, '=');
}

std::string as_html(const Gallery& gallery) {
  std::string html = "<div>";
  for (const auto& [name, rgb] : gallery.legend) html += key("rgb(" + join(rgb, ",") + ")", name);
  html += "</div>";
  for (const auto& [jpeg, caption] : gallery.pictures) {
    html += concat(R"(<figure class=picture><img alt="" src="data:image/jpeg;base64,)",
                   base64(jpeg), "\"><figcaption>", escaped(caption), "</figcaption></figure>\n");
  }
  return html;
}

std::string shading(double shade) {
  if (!(shade > 0)) return "";
  return concat(" style=\"background:rgba(40,115,190,", fixed(shade, 2), ")",
                shade > 0.6 ? ";color:#fff" : "", '"');
}

std::string as_html(const Heading& heading) { return "<h2>" + escaped(heading.text) + "</h2>"; }

std::string as_html(const Paragraph& paragraph) {
  return concat("<p>", paragraph.strong ? "<strong>" : "", escaped(paragraph.text),
                paragraph.strong ? "</strong>" : "", "</p>");
}

std::string bars_html(const std::vector<double>& bars, double longest) {
  std::string html = "<td class=bars>";
  for (std::size_t i = 0; i < bars.size(); ++i) {
    html += concat("<div class=bar style=\"width:", fixed(100 * bars[i] / longest, 1),
                   "%;background:", colour(i), "\"></div>");
  }
  return html;
}

std::string as_html(const Table& table) {
  const auto cell = [&](const char* tag, std::size_t column, const std::string& text,
                        double shade = 0) {
    return concat("<", tag, shading(shade),
                  table.columns[column].starts_with('>') ? " class=number>" : ">", escaped(text));
  };
  double longest = 1e-12;
  for (const Table::Row& row : table.rows) {
    for (const double bar : row.bars) longest = std::max(longest, bar);
  }
  std::string html = "<table><tr>";
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    html += cell("th", i, table.columns[i].substr(table.columns[i].starts_with('>') ? 1 : 0));
    if (i > 0 || table.legend.empty()) continue;
    html += "<th>";
    for (std::size_t j = 0; j < table.legend.size(); ++j) html += key(colour(j), table.legend[j]);
  }
  for (const Table::Row& row : table.rows) {
    html += "\n<tr>";
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      html += cell("td", i, row.cells[i], row.shades.empty() ? 0 : row.shades[i]);
      if (i == 0 && !table.legend.empty()) html += bars_html(row.bars, longest);
    }
  }
  return html + "</table>";
}

// From 0 or below to a round number, in steps of 1, 2 or 5 times a power of ten.
struct Scale {
  Scale(double lowest, double highest, double first_pixel, double last_pixel)
      : from(first_pixel), to(last_pixel) {
    const double rough = highest > lowest ? (highest - lowest) / 6 : 0.2;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1})
      step = factor * power >= rough ? factor * power : step;
    low = std::floor(lowest / step) * step;
    steps = std::max(1, static_cast<int>(std::ceil((highest - low) / step - 1e-9)));
  }

  double tick(int i) const { return low + i * step; }
  std::string pixel(double value) const {
    return fixed(std::lerp(from, to, (value - low) / (steps * step)), 1);
  }

  double from, to, step = 1, low;
  int steps;
};

std::string grid_html(const Scale& x, const Scale& y) {
  std::string svg;
  for (int i = 0; i <= y.steps; ++i) {
    svg += concat(R"(<path stroke="#e6e6e6" d="M)", x.from, " ", y.pixel(y.tick(i)), "H", x.to,
                  "\"/><text text-anchor=end dy=4 x=", x.from - 6, " y=", y.pixel(y.tick(i)), ">",
                  y.tick(i), "</text>");
  }
  for (int i = 0; i <= x.steps; ++i) {
    if (x.tick(i) != std::floor(x.tick(i))) continue;
    svg += concat("<text text-anchor=middle x=", x.pixel(x.tick(i)), " y=", y.from + 16, ">",
                  fixed(x.tick(i), 0), "</text>");
  }
  return svg + concat("<text text-anchor=middle x=", (x.from + x.to) / 2, " y=", y.from + 32,
                      ">iteration</text>");
}

std::string as_html(Chart chart) {
  double last = 1;
  double lowest = 0;
  double highest = 0;
  for (Chart::Curve& curve : chart.curves) {
    std::erase_if(curve.points, [](const auto& point) { return !std::isfinite(point.second); });
    for (const auto& [iteration, value] : curve.points) {
      last = std::max(last, iteration);
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  const Scale x(0, last, 56, 516);
  const Scale y(lowest, highest, 240, 12);
  std::string html = "<figure><figcaption>" + escaped(chart.title) +
                     "</figcaption><svg viewBox=\"0 0 540 280\">" + grid_html(x, y);
  std::string keys;
  for (std::size_t i = 0; i < chart.curves.size(); ++i) {
    const Chart::Curve& curve = chart.curves[i];
    std::string points;
    for (const auto& [iteration, value] : curve.points) {
      points += x.pixel(iteration) + "," + y.pixel(value) + " ";
      if (curve.points.size() > 40) continue;
      html += concat("<circle r=2.5 fill=\"", colour(i), "\" cx=", x.pixel(iteration),
                     " cy=", y.pixel(value), "><title>", escaped(curve.name), ": ", value,
                     "</title></circle>");
    }
    html += concat("<polyline fill=none stroke-width=1.5 stroke=\"", colour(i), "\" points=\"",
                   points, "\"/>");
    if (chart.curves.size() > 1) keys += key(colour(i), curve.name);
  }
  if (const auto& best = chart.best) {
    html +=
        concat("<circle r=6 fill=none stroke=\"#d33\" stroke-width=2 cx=", x.pixel(best->first),
               " cy=", y.pixel(best->second), "><title>best: ", best->second, "</title></circle>");
  }
  return html + "</svg>" + keys + "</figure>";
}

}  // namespace

std::string render_html(const Document& document, const PageOptions& options) {
  std::string html = concat(
      "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
      "content=\"width=device-width\">",
      options.reloads ? "<meta http-equiv=refresh content=10>" : "", "<title>",
      escaped(document.title), "</title><style>", kStyle, "</style>\n<h1>", escaped(document.title),
      "</h1>\n");
  for (const auto& part : document.parts)
    html += std::visit([](const auto& each) { return as_html(each); }, part) + "\n";
  if (options.data.empty()) return html;
  html += kDataStart;
  for (const char c : options.data)
    html += c == '<' ? "\\u003c" : concat(c);  // so that no name can close the element
  return html + "</script>\n";
}

std::string page_data(const std::string& page) {
  const std::size_t start = page.find(kDataStart);
  if (start == std::string::npos) return {};
  const std::size_t first = start + kDataStart.size();
  return page.substr(first, page.find('<', first) - first);
}

}  // namespace caffe
