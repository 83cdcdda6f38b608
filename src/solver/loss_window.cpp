#include "solver/loss_window.hpp"

namespace caffe {

LossWindow::LossWindow(Device& device, Index length)
    : device_(device), ring_(device, {length}, Element::kFloat64) {}

void LossWindow::record(Executor& net, Index passes) {
  net.move_loss(ring_.data<double>() + recorded_++ % ring_.count(),
                1 / static_cast<double>(passes));
}

void LossWindow::clear() {
  recorded_ = summed_ = 0;
  sums_.clear();
}

std::vector<double> LossWindow::download(Index first, Index count) const {
  std::vector<double> losses(count);
  device_.download(ring_.data<double>() + first, losses.data(), count * sizeof(double));
  return losses;
}

double LossWindow::latest() const { return download((recorded_ - 1) % ring_.count(), 1)[0]; }

double LossWindow::mean() {
  const Index length = ring_.count();
  sums_.resize(2 * length);
  for (summed_ = max(summed_, recorded_ - length); summed_ < recorded_;) {
    const Index first = summed_ % length;
    for (const double loss : download(first, min(recorded_ - summed_, length - first))) {
      Index node = length + summed_++ % length;
      sums_[node] = loss;
      while ((node /= 2) > 0) sums_[node] = sums_[2 * node] + sums_[2 * node + 1];
    }
  }
  return sums_[1] / static_cast<double>(min(recorded_, length));
}

}  // namespace caffe
