#include "profile/timing_report.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "profile/costs.hpp"
#include "profile/statistics.hpp"

namespace caffe {
namespace {

constexpr double kLoaderLimit = 0.1;

// The median, and half the distance between the quartiles.
std::string with_spread(const Samples& samples) {
  if (quantile(samples, 1) == 0) return "";
  const double middle = median(samples);
  const double spread = (quantile(samples, 0.75) - quantile(samples, 0.25)) / 2;
  return milliseconds_text(middle) + " ±" + fixed(spread, decimals_for(middle));
}

std::string rate_text(double gigaflop, double milliseconds) {
  return gigaflop > 0 && milliseconds > 0 ? fixed(1000 * gigaflop / milliseconds, 0) : "";
}

// Waiting for data is intermittent, so its median could hide it.
double typical_ms(const TimedLayer& layer) {
  return layer.is_wait() ? mean(layer.total_ms()) : median(layer.total_ms());
}

Table by_layer(std::vector<TimedLayer> layers, double total) {
  std::ranges::stable_sort(layers, std::greater(), typical_ms);
  Table table{{"layer", "type", ">forward ms", ">backward ms", ">of step", ">GFLOP/s", "kernel",
               "fused with"},
              {},
              {"forward", "backward"}};
  for (const TimedLayer& layer : layers) {
    const bool is_layer = !layer.type.starts_with('(');
    table.rows.push_back(
        {{layer.name, is_layer ? layer.type : "", with_spread(layer.forward_ms),
          with_spread(layer.backward_ms), percent(typical_ms(layer) / total),
          rate_text(layer.gigaflop, typical_ms(layer)),
          is_layer && layer.kernels.empty() ? "reference" : join(layer.kernels, ", "),
          join(layer.fused, ", ")},
         {median(layer.forward_ms), median(layer.backward_ms)}});
  }
  return table;
}

Table by_type(const std::vector<TimedLayer>& layers, double total) {
  struct Sum {
    std::string type;
    int count = 0;
    double milliseconds = 0, gigaflop = 0;
  };
  std::vector<Sum> sums;
  for (const TimedLayer& layer : layers) {
    auto sum = std::ranges::find(sums, layer.type, &Sum::type);
    if (sum == sums.end()) sum = sums.insert(sum, {layer.type});
    *sum = {layer.type, sum->count + 1, sum->milliseconds + typical_ms(layer),
            sum->gigaflop + layer.gigaflop};
  }
  std::ranges::stable_sort(sums, std::greater(), &Sum::milliseconds);
  Table table{{"type", ">layers", ">ms", ">of step", ">GFLOP/s"}, {}, {"time"}};
  for (const auto& [type, count, milliseconds, gigaflop] : sums) {
    table.rows.push_back({{type, concat(count), milliseconds_text(milliseconds),
                           percent(milliseconds / total), rate_text(gigaflop, milliseconds)},
                          {milliseconds}});
  }
  return table;
}

std::string step_sentence(const Timings& run, double total) {
  double gigaflop = 0;
  for (const TimedLayer& layer : run.layers) gigaflop += layer.gigaflop;
  const double step = median(run.step_ms);
  std::string text = concat("A step takes ", with_spread(run.step_ms), " ms.");
  if (run.untimed_step_ms)
    text += concat(" The rows add up to ", percent(total / *run.untimed_step_ms),
                   " of an untimed step.");
  if (gigaflop > 0)
    text += concat(" Counting convolution as if it were direct, that is ",
                   rate_text(gigaflop, step), " GFLOP/s");
  if (gigaflop > 0 && run.peak_gflops)
    text += concat(", ", percent(1000 * gigaflop / step / *run.peak_gflops),
                   " of the machine's FMA peak of ", fixed(*run.peak_gflops, 0));
  return gigaflop > 0 ? text + "." : text;
}

// On a CPU the loader can cost time without any wait, by taking cores from the layers.
Paragraph loader_verdict(const Timings& run, double total) {
  const double waiting = typical_ms(*run.data_wait()) / total;
  const double cores = run.loader_cores.value_or(0);
  const auto threads = run.environment.find("threads");
  const bool shares_cores = threads != run.environment.end() &&
                            run.environment.contains("device") &&
                            run.environment.at("device") == "CPU";
  const bool crowds = shares_cores && cores > 2 * kLoaderLimit * std::atof(threads->second.c_str());
  const std::string figures =
      concat("steps wait for data ", percent(waiting), " of the time, and it keeps ",
             fixed(cores, 1), " cores busy.");
  if (waiting < kLoaderLimit && !crowds) return {"The loader is not the limit: " + figures};
  return {concat(waiting >= kLoaderLimit ? "The loader is the limit: "
                                         : "The loader takes cores from the layers: ",
                 figures,
                 " Convert the images to an LMDB of raw pixels, resized beforehand; raise "
                 "-cache_mb until they fit; or use more cores. ",
                 "The first epoch always decodes, and -synthetic shows the time without any data."),
          true};
}

}  // namespace

Document describe(const Timings& run) {
  double total = 1e-9;
  for (const TimedLayer& layer : run.layers) total += typical_ms(layer);
  Document document{concat(run.model, ": ", run.work.at("step"), ", input ", run.work.at("input")),
                    {Heading{"By layer: the median, ± half the distance between the quartiles"},
                     by_layer(run.layers, total), Heading{"By type"}, by_type(run.layers, total),
                     Heading{"Peak memory"}, memory_table(run.memory_bytes),
                     Paragraph{step_sentence(run, total)}}};
  if (run.data_wait() != nullptr) document.parts.emplace_back(loader_verdict(run, total));
  return document;
}

Table environment_table(const Timings& run) {
  Table table{{"", ""}};
  for (const Facts* facts : {&run.options, &run.environment}) {
    for (const auto& [name, value] : *facts) table.rows.push_back({{name, value}});
  }
  return table;
}

}  // namespace caffe
