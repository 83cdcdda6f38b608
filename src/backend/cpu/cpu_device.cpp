#include "backend/cpu/cpu_device.hpp"

#include <hwy/highway.h>
#include <oneapi/tbb/version.h>

#include <chrono>
#include <cstring>

#include "backend/cpu/direct/zero_skipping.hpp"
#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/cpu/microbenchmarks.hpp"
#include "core/host_limits.hpp"
#include "core/text.hpp"

namespace caffe::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, Kernels kernels) : workers_(threads) {
    install_reference_kernels(*this, workers_);
    if (kernels == Kernels::kReference) return;

    // Later kernels are asked first, so the list runs from general to special.
    for (const auto& [family, install] : {std::pair("gemm", &install_matrix_product),
                                          {"direct", install_direct_convolution},
                                          {"direct", install_direct_weight_gradient},
                                          {"winograd", install_winograd},
                                          {"winograd", install_winograd_weight_gradient},
                                          {"winograd", install_winograd_large_filter},
                                          {"direct", install_tap_by_tap},
                                          {"depthwise", install_depthwise},
                                          {"depthwise", install_depthwise_weight_gradient},
                                          {"depthwise", install_depthwise_backward},
                                          {"", install_nchw_convolution},
                                          {"elementwise", install_elementwise},
                                          {"elementwise", install_broadcast},
                                          {"lrn", install_lrn},
                                          {"interpolation", install_interpolation},
                                          {"channel", install_channel_kernels},
                                          {"channel", install_layer_norm},
                                          {"pooling", install_pooling},
                                          {"unpooling", install_unpooling},
                                          {"lstm", install_lstm},
                                          {"softmax", install_softmax},
                                          {"softmax", install_dice},
                                          {"detection", install_overlaps},
                                          {"detection", install_suppression},
                                          {"copy", install_copy},
                                          {"copy", install_pad},
                                          {"snap", install_fake_quantize},  // its released name
                                          {"update", install_update}}) {
      name_kernels(family);
      install(*this, workers_);
    }
    name_kernels(ZeroSkipping::kFamily);
    name_kernels("onednn");  // a released name, which scripts may still avoid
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
            {"oneTBB", concat(TBB_VERSION_MAJOR, ".", TBB_VERSION_MINOR)},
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

std::unique_ptr<Device> make_device(int threads, Kernels kernels) {
  return std::make_unique<CpuDevice>(threads, kernels);
}

}  // namespace caffe::cpu
