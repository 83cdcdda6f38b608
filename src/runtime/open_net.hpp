#pragma once

#include "caffe/net.hpp"
#include "exec/executor.hpp"
#include "runtime/runtime.hpp"

namespace caffe {

/// A net that a program has opened, through either C++ interface, with its device.
struct OpenNet {
  /// With an `original`, it is a clone.
  OpenNet(NetDescription described, NetOptions given, const OpenNet* original = nullptr)
      : description(std::move(described)),
        options(std::move(given)),
        training(options.variant.phase == NetPhase::kTrain),
        runtime(std::make_shared<Runtime>(options.run)),
        weights_runtimes(original != nullptr ? original->weights_runtimes : std::vector{runtime}),
        net(description, runtime->context(),
            {.random = Random(options.seed),
             .backward = training || description.force_backward,
             .keep = options.keep,
             .weights_owner = original != nullptr ? &original->net.graph() : nullptr}) {
    net.start_saving_results();
  }

  double forward(Executor::NonFinite non_finite) {
    net.forward(passes++);
    const double loss = net.collect_loss(non_finite);
    net.update_statistics();
    return loss;
  }

  NetDescription description;
  NetOptions options;
  bool training;
  std::shared_ptr<Runtime> runtime;
  std::vector<std::shared_ptr<Runtime>> weights_runtimes;  ///< whose devices hold the weights
  Executor net;
  Index passes = 0;
};

}  // namespace caffe
