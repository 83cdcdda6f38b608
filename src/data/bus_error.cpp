#include "data/bus_error.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace caffe {
namespace {

thread_local std::atomic<bool>* guarding = nullptr;
struct sigaction earlier_action;

bool map_zeros(void* address) {
  const auto page = static_cast<std::size_t>(getpagesize());
  char* start = static_cast<char*>(address) - reinterpret_cast<std::uintptr_t>(address) % page;
  return mmap(start, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  if (guarding != nullptr && info->si_code == BUS_ADRERR) {
    *guarding = true;  // first, since other threads will see the zeros too
    if (map_zeros(info->si_addr)) return;
  }
  if ((earlier_action.sa_flags & SA_SIGINFO) != 0)
    return earlier_action.sa_sigaction(signal, info, context);
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

int install_handler() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGBUS, &action, &earlier_action);
}

}  // namespace

BusErrorGuard::BusErrorGuard(std::atomic<bool>& raised) {
  [[maybe_unused]] static const int installed = install_handler();
  guarding = &raised;
}

BusErrorGuard::~BusErrorGuard() { guarding = nullptr; }

}  // namespace caffe
