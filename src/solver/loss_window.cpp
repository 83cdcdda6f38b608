#include "solver/loss_window.hpp"

#include <numeric>

namespace caffe {

LossWindow::LossWindow(Device& device, Index length)
    : device_(device), ring_(device, {length}, Element::kFloat64) {}

void LossWindow::record(Executor& net, Index passes) {
  net.move_loss(ring_.data<double>() + recorded_++ % ring_.count(),
                1 / static_cast<double>(passes));
}

std::vector<double> LossWindow::download(Index first, Index count) const {
  std::vector<double> losses(count);
  device_.download(ring_.data<double>() + first, losses.data(), count * sizeof(double));
  return losses;
}

double LossWindow::latest() const { return download((recorded_ - 1) % ring_.count(), 1)[0]; }

double LossWindow::mean() const {
  const std::vector<double> losses = download(0, min(recorded_, ring_.count()));
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

}  // namespace caffe
