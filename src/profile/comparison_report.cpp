#include <algorithm>

#include "core/text.hpp"
#include "profile/comparison.hpp"

namespace caffe {
namespace {

double explained(const Difference& row, const StepRatio& ratio) {
  return row.change() / (ratio.old_ms * (ratio.estimate - 1));
}

Table difference_table(const std::vector<Difference>& rows, std::size_t max_rows,
                       const StepRatio& ratio, bool of_layers) {
  Table table{{of_layers ? "layer" : "type", ">old ms", ">new ms", ">change", ">explains"},
              {},
              {"old", "new"}};
  if (of_layers) table.columns.insert(table.columns.end(), {"type", "kernel"});
  for (const Difference& row : rows) {
    if (table.rows.size() == max_rows) break;
    std::vector<std::string> cells{row.name, milliseconds_text(row.old_ms),
                                   milliseconds_text(row.new_ms),
                                   (row.change() >= 0 ? "+" : "") + milliseconds_text(row.change()),
                                   ratio.changed() ? percent(explained(row, ratio)) : ""};
    const bool switched =
        row.old_kernels != row.new_kernels && !row.old_kernels.empty() && !row.new_kernels.empty();
    if (of_layers)
      cells.insert(cells.end(),
                   {row.type, switched ? row.old_kernels + " -> " + row.new_kernels : ""});
    table.rows.push_back({cells, {row.old_ms, row.new_ms}});
  }
  return table;
}

std::string ratio_sentence(const StepRatio& ratio) {
  std::string text = concat("A step took ", milliseconds_text(ratio.old_ms), " ms, and now takes ",
                            milliseconds_text(ratio.new_ms), " ms.");
  if (fixed(ratio.machine, 2) != "1.00")
    text += concat(" The machine's own speed, estimated from ",
                   ratio.by_other_layers ? "the unchanged layers" : "a reference loop",
                   ", accounts for a factor of ", fixed(ratio.machine, 2), ", which is taken out.");
  return concat(text, " Ratio: ", fixed(ratio.estimate, 3), ", with a 95% confidence interval of ",
                fixed(ratio.low, 3), " to ", fixed(ratio.high, 3), ".");
}

}  // namespace

std::string Comparison::verdict() const {
  if (ratio.undecided())
    return concat("Too noisy to tell whether ", fixed(ratio.estimate, 2), "x is a change");
  if (!ratio.changed())
    return concat("No change: ", fixed(ratio.estimate, 2), "x is within the noise");
  const bool slower = ratio.estimate > 1;
  const Difference& cause = types.empty() ? layers.front() : types.front();
  const double fraction = explained(cause, ratio);
  const bool inputs_differ = std::ranges::any_of(environment.rows, [](const Table::Row& row) {
    return row.cells[0] == "input" || row.cells[0] == "iter_size";
  });
  return concat(fixed(slower ? ratio.estimate : 1 / ratio.estimate, 2),
                slower ? "x slower; " : "x faster; ", cause.name, " explains ",
                percent(std::min(fraction, 1.0)), inputs_differ ? ", but the inputs differ" : "");
}

Document Comparison::document(const std::string& old_name, const std::string& new_name,
                              std::size_t max_layers) const {
  Document document{"From " + old_name + " to " + new_name};
  auto& parts = document.parts;
  parts.insert(parts.end(),
               {Heading{layers.size() > max_layers
                            ? concat("By layer: the first ", max_layers, " of ", layers.size())
                            : "By layer"},
                difference_table(layers, max_layers, ratio, true)});
  if (!types.empty())
    parts.insert(parts.end(),
                 {Heading{"By type"}, difference_table(types, SIZE_MAX, ratio, false)});
  if (environment.rows.empty()) {
    parts.emplace_back(Paragraph{"Nothing that was recorded of the environment differs."});
  } else {
    parts.insert(parts.end(), {Heading{"What else differs"}, environment});
  }
  const bool vague = single_runs && !ratio.changed() && ratio.high / ratio.low > 1.1;
  parts.emplace_back(
      Paragraph{ratio_sentence(ratio) +
                (vague ? " Interleaved runs narrow it: see scripts/compare_releases.sh." : "")});
  parts.emplace_back(Paragraph{verdict(), true});
  return document;
}

}  // namespace caffe
