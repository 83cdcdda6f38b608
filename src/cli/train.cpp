#include <array>
#include <atomic>
#include <csignal>
#include <iomanip>

#include "caffe/solver.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "cli/ranks.hpp"
#include "core/collective.hpp"
#include "report/document.hpp"

DEFINE_string(snapshot, "",
              "the solverstate to resume from, or latest for the newest intact one, if any");
DEFINE_string(sigint_effect, "stop", "what Ctrl-C does: stop (with a snapshot), snapshot or none");
DEFINE_string(sighup_effect, "snapshot", "what SIGHUP does: stop, snapshot or none");
DEFINE_string(tensorboard, "", "write the curves to this folder, as TensorBoard's event files");
DEFINE_bool(sync_batch_norm, false,
            "synchronized BatchNorm: use the batch statistics of all ranks together");

namespace caffe::cli {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<bool> snapshot_requested = false;

void stop(int /*signal*/) { stop_requested = true; }
void snapshot(int /*signal*/) { snapshot_requested = true; }

using Handler = void (*)(int);

Handler handler_for(const std::string& effect, std::string_view flag) {
  const std::array<Handler, 3> handlers{stop, snapshot, SIG_IGN};
  return handlers[choice(flag, effect, {"stop", "snapshot", "none"})];
}

std::string status_text(const TrainingStatus& status) {
  std::string text;
  if (status.epochs) text += concat("epoch ", fixed(*status.epochs, 1), "  ");
  if (status.loss) text += concat("loss ", std::setprecision(3), *status.loss, "  ");
  if (status.best_score) text += concat("best ", std::setprecision(3), *status.best_score, "  ");
  return text;
}

void solve(const SolverOptions& options) {
  const Handler on_interrupt = handler_for(FLAGS_sigint_effect, "sigint_effect");
  const Handler on_hang_up = handler_for(FLAGS_sighup_effect, "sighup_effect");
  Solver solver(FLAGS_solver, options);

  // Handlers are set only now: until there is work to save, a signal should end the program.
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends the `tee` that takes the log
  std::signal(SIGINT, on_interrupt);
  std::signal(SIGHUP, on_hang_up);
  std::signal(SIGTERM, stop);
  std::signal(SIGUSR1, stop);  // mpirun forwards these two, without killing the ranks
  std::signal(SIGUSR2, snapshot);

  ProgressBar bar;
  solver.solve([&](const TrainingProgress& progress) {
    if (shard_of(options.ranks).rank == 0)
      bar.show(progress.iteration, progress.max_iteration, progress.images_per_iteration,
               [&] { return status_text(solver.status()); });
    if (stop_requested) return SolverAction::kStop;
    return snapshot_requested.exchange(false) ? SolverAction::kSnapshot : SolverAction::kContinue;
  });
}

void train(const Arguments& /*none*/) {
  required(FLAGS_solver, "solver", "the solver's prototxt");
  const NetVariant requested = variant(NetPhase::kTrain);
  run_as_ranks({options_without_gpu(), split(FLAGS_weights, ','), FLAGS_snapshot, requested.stages,
                requested.level, FLAGS_cpu, FLAGS_trace, FLAGS_report, FLAGS_sync_batch_norm,
                nullptr, FLAGS_class_names, FLAGS_tensorboard},
               solve);
}

}  // namespace

Command train_command() {
  return {"train",
          "Train or fine-tune a net",
          "-solver FILE [-weights FILE | -snapshot FILE|latest]",
          "-solver solver.prototxt -snapshot latest",
          with_net_flags({"solver", "weights", "snapshot", "class_names", "report", "tensorboard",
                          "trace", "sigint_effect", "sighup_effect", "sync_batch_norm"}),
          0,
          0,
          train};
}

}  // namespace caffe::cli
