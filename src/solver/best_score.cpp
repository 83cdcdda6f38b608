#include "solver/best_score.hpp"

#include <cmath>

namespace caffe {

BestScore::BestScore(const Settings& solver)
    : location_(solver.location("snapshot_best")),
      output_(solver.text("snapshot_best")),
      patience_(solver.at_least("early_stopping_patience", 0)) {
  if (is_wanted() && solver.has("best_mode")) lower_is_better_ = solver.text("best_mode") == "MIN";
  if (patience_ > 0 && !is_wanted()) {
    solver.location("early_stopping_patience")
        .fail("early_stopping_patience needs snapshot_best, which names the output to watch");
  }
}

void BestScore::find_output(const std::vector<std::unique_ptr<Executor>>& test_nets) {
  if (!is_wanted()) return;
  if (test_nets.empty()) location_.fail("snapshot_best needs a test net, and the solver has none");
  std::vector<std::string> names;
  for (net_ = 0; net_ < test_nets.size(); ++net_) {
    const Graph& graph = test_nets[net_]->graph();
    for (const ValueId id : test_nets[net_]->outputs()) {
      const Value& value = graph.values[id];
      if (names.emplace_back(value.name) != output_) continue;
      if (!gives_one_score(graph, id))
        location_.fail("snapshot_best needs one score, but ", quote(output_), " has shape ",
                       value.shape);
      const bool is_loss =
          value.loss_weight > 0 || category_of(graph.producer(id).spec) == Category::kLoss;
      lower_is_better_ = lower_is_better_.value_or(is_loss);
      return;
    }
  }
  location_.fail("no test net has the output ", quote(output_), did_you_mean(output_, names));
}

void BestScore::restore(const std::optional<Checkpoint::Best>& best) {
  best_ = best && best->output == output_ ? best : std::nullopt;
}

bool BestScore::offer(Index iteration, std::size_t net, const Scores& scores, Collective* ranks) {
  if (!is_wanted() || net != net_) return false;
  // Only the first rank has the scores of all.
  const double score =
      all_reduce_sum(ranks, shard_of(ranks).rank == 0 ? scores.score_of(output_) : 0);
  const bool is_worse = best_ && (*lower_is_better_ ? score > best_->score : score < best_->score);
  if (!std::isfinite(score) || is_worse) return false;
  const bool ties = best_ && score == best_->score;
  best_ = {output_, score, iteration, ties ? best_->first_iteration : iteration};
  return true;
}

}  // namespace caffe
