#include "backend/cpu/cpu_device.hpp"

#include <hwy/highway.h>
#include <omp.h>

#include <chrono>
#include <cstring>

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/cpu/microbenchmarks.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"

namespace caffe::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, Kernels kernels) : workers_(threads) {
    install_reference_kernels(*this, workers_);
    if (kernels == Kernels::kReference) return;

    // Later kernels are asked first, so the list runs from general to special.
    for (const auto& [family, install] : {std::pair("onednn", &install_onednn),
                                          {"direct", install_direct_convolution},
                                          {"winograd", install_winograd},
                                          {"winograd", install_winograd_weight_gradient},
                                          {"winograd", install_winograd_large_filter},
                                          {"depthwise", install_depthwise},
                                          {"channel", install_channel_kernels},
                                          {"pooling", install_pooling},
                                          {"unpooling", install_unpooling},
                                          {"lstm", install_lstm},
                                          {"softmax", install_softmax},
                                          {"copy", install_copy},
                                          {"snap", install_fake_quantize},  // its released name
                                          {"update", install_update}}) {
      name_kernels(family);
      install(*this, workers_);
    }
  }

  std::string name() const override {
    return concat("CPU (", gemm_microkernel().instruction_set, ", ", workers_.threads(),
                  workers_.threads() == 1 ? " thread)" : " threads)");
  }

  Buffer allocate(std::size_t bytes) override { return allocate_aligned(bytes); }
  std::size_t free_bytes() const override { return min(Device::free_bytes(), free_host_memory()); }
  void zero(void* memory, std::size_t bytes) override { std::memset(memory, 0, bytes); }
  void upload(const void* host, void* memory, std::size_t bytes) override {
    const Span span = copying("upload");
    std::memcpy(memory, host, bytes);
  }
  void download(const void* memory, void* host, std::size_t bytes) override {
    const Span span = copying("download");
    std::memcpy(host, memory, bytes);
  }
  const void* stage(const void* host, std::size_t /*bytes*/) override { return host; }

  std::map<std::string, std::string> facts() const override {
    return {{"device", "CPU"},
            {"instruction set", gemm_microkernel().instruction_set},
            {"threads", concat(workers_.threads())},
            {"oneDNN", onednn_version()},
            {"Highway", concat(HWY_MAJOR, ".", HWY_MINOR, ".", HWY_PATCH)}};
  }
  std::size_t workspace_bytes() const override { return workers_.scratch_bytes(); }
  std::optional<double> run_microbenchmark(Microbenchmark which) override {
    return cpu::run_microbenchmark(which, workers_);
  }

  void mark_time(std::string_view /*next*/) override { marks_.push_back(Clock::now()); }
  std::vector<double> take_intervals() override {
    std::vector<double> intervals;
    for (std::size_t i = 1; i < marks_.size(); ++i) {
      intervals.push_back(
          std::chrono::duration<double, std::milli>(marks_[i] - marks_[i - 1]).count());
    }
    marks_.clear();
    return intervals;
  }

 private:
  using Clock = std::chrono::steady_clock;

  Workers workers_;
  std::vector<Clock::time_point> marks_;
};

}  // namespace

int available_threads() {
  // Read only once, because the oneDNN kernels later change this setting.
  static const int threads = omp_get_max_threads();
  return threads;
}

void release_threads() { omp_pause_resource_all(omp_pause_hard); }

std::unique_ptr<Device> make_device(int threads, Kernels kernels) {
  available_threads();
  return std::make_unique<CpuDevice>(threads, kernels);
}

}  // namespace caffe::cpu
