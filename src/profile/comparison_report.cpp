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

std::string first_rows(const std::string& title, std::size_t max_rows, std::size_t rows) {
  return rows > max_rows ? concat(title, ": the first ", max_rows, " of ", rows) : title;
}

std::string unmatched_sentence(const UnmatchedWork& work) {
  return concat("Only the ", work.is_old ? "old" : "new", " side ran ", work.part, ". That took ",
                percent(work.fraction), " of its step, and is left out of every time here.");
}

std::string ratio_sentence(const StepRatio& ratio, bool whole_step) {
  std::string text = concat(whole_step ? "A step" : "The work in common", " took ",
                            milliseconds_text(ratio.old_ms), " ms, and now takes ",
                            milliseconds_text(ratio.new_ms), " ms.");
  if (fixed(ratio.machine, 2) != "1.00")
    text += concat(" The machine's own speed, estimated from ",
                   ratio.by_other_layers ? "the unchanged layers" : "a reference loop",
                   ", accounts for a factor of ", fixed(ratio.machine, 2), ", which is taken out.");
  return concat(text, " Ratio: ", fixed(ratio.estimate, 3), ", with a 95% confidence interval of ",
                fixed(ratio.low, 3), " to ", fixed(ratio.high, 3), ".");
}

std::string interval_text(const StepRatio& ratio) {
  return concat(fixed(ratio.low, 2), " to ", fixed(ratio.high, 2));
}

std::string finding(const Comparison& comparison) {
  const StepRatio& ratio = comparison.ratio;
  const std::optional<double>& limit = comparison.max_slowdown;
  const std::string estimate = fixed(ratio.estimate, 2);
  if (limit && comparison.gate() == Comparison::Gate::kTooNoisy) {
    return concat("Too noisy to tell whether the slowdown is within ", *limit,
                  "x: the interval is ",
                  interval_text(ratio.high > *limit ? ratio : comparison.whole));
  }
  if (ratio.undecided()) {
    return concat(limit ? concat("No slowdown beyond ", *limit, "x")
                        : concat("Too noisy to tell whether ", estimate, "x is a change"),
                  ": the interval is ", interval_text(ratio));
  }
  if (!ratio.changed())
    return concat("No change: ", estimate, "x is within the noise of ", interval_text(ratio));
  const bool slower = ratio.estimate > 1;
  const Difference& cause = (comparison.types.empty() ? comparison.layers : comparison.types)[0];
  return concat(slower ? estimate : fixed(1 / ratio.estimate, 2),
                slower ? "x slower; " : "x faster; ", cause.name, " explains ",
                percent(std::min(explained(cause, ratio), 1.0)));
}

}  // namespace

std::string Comparison::verdict() const {
  std::string text = finding(*this);
  if (!changes.caveat.empty()) text += (ratio.changed() ? ", but " : "; ") + changes.caveat;
  std::vector<std::string> parts(left_out.size());
  std::ranges::transform(left_out, parts.begin(), &UnmatchedWork::part);
  return parts.empty() ? text : concat(text, " (without ", join(parts, " and "), ")");
}

Document Comparison::document(const std::string& old_name, const std::string& new_name,
                              std::size_t max_layers) const {
  Document document{"From " + old_name + " to " + new_name};
  auto& parts = document.parts;
  parts.insert(parts.end(), {Heading{first_rows("By layer", max_layers, layers.size())},
                             difference_table(layers, max_layers, ratio, true)});
  if (!types.empty())
    parts.insert(parts.end(),
                 {Heading{"By type"}, difference_table(types, SIZE_MAX, ratio, false)});
  if (Table shown = changes.of_layers; !shown.rows.empty()) {
    const Heading heading{first_rows("What differs in the net", max_layers, shown.rows.size())};
    shown.rows.resize(std::min(max_layers, shown.rows.size()));
    parts.insert(parts.end(), {heading, shown});
  }
  if (!changes.of_run.rows.empty()) {
    parts.insert(parts.end(), {Heading{"What else differs"}, changes.of_run});
  } else if (changes.of_layers.rows.empty()) {
    parts.emplace_back(Paragraph{"Nothing that both sides recorded differs."});
  }
  for (const UnmatchedWork& work : left_out)
    parts.emplace_back(Paragraph{unmatched_sentence(work)});
  const bool vague =
      gate() == Gate::kTooNoisy || (!ratio.changed() && ratio.high / ratio.low > 1.1);
  parts.emplace_back(Paragraph{
      ratio_sentence(ratio, left_out.empty()) +
      (vague && single_runs ? " Interleaved runs narrow it: see scripts/compare_releases.sh."
                            : "")});
  parts.emplace_back(Paragraph{verdict(), true});
  return document;
}

}  // namespace caffe
