// Watches the memory accesses of kernels. They are compiled with -fsanitize=thread, but linked with
// the hooks at the end of this file in place of its runtime.
#include <array>
#include <boost/core/demangle.hpp>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "mock_cuda/emulator.hpp"

namespace mock_cuda {
namespace {

constexpr std::uintptr_t kSector = 32;
constexpr std::uintptr_t kPageWords = 1024;
constexpr int kSeveral = -1;

// Who last read some bytes of a word, or wrote them.
struct Use {
  int block = 0, thread = 0, barriers = 0;
  unsigned bytes = 0;  // a bit for each

  const char* conflict(unsigned wanted) const {
    if ((bytes & wanted) == 0) return nullptr;
    if (block != running.block) return "two blocks use one word, and one writes it";
    if (barriers != running.barriers || thread == running.thread) return nullptr;
    return "two threads use one word with no barrier between, and one writes it";
  }
  void add(unsigned wanted) {
    const bool overlaps = (bytes & wanted) != 0;
    block = overlaps && block != running.block ? kSeveral : running.block;
    thread = overlaps && barriers == running.barriers && thread != running.thread ? kSeveral
                                                                                  : running.thread;
    barriers = running.barriers;
    bytes = wanted;
  }
};

struct Word {
  Use read, written;
  unsigned initialized = 0;
};

struct Checks {
  void fail(const char* what) {
    if (what != nullptr && fault.empty()) fault = what;
  }

  void use(Word& word, unsigned bytes, bool writes) {
    fail(word.written.conflict(bytes));
    if (!writes) return word.read.add(bytes);
    fail(word.read.conflict(bytes));
    word.written = {running.block, running.thread, running.barriers, bytes};
    word.initialized |= bytes;
  }

  void access(const void* address, std::size_t size, bool writes) {
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    const bool is_shared = begin - shared_begin < 4 * shared.size();
    if (!is_shared && !is_on_device(address)) return;  // the thread's own stack
    if (!is_shared && !is_allocated(address, size)) fail("an access outside any tensor");
    for (std::uintptr_t at = begin & ~3UL; at < begin + size; at += 4) {
      const unsigned bytes = (0xfU << (at < begin ? begin - at : 0) & 0xfU) &
                             0xfU >> (at + 4 > begin + size ? at + 4 - begin - size : 0);
      Word& word = is_shared ? shared.at((at - shared_begin) / 4)
                             : pages[at / 4 / kPageWords][at / 4 % kPageWords];
      if (is_shared && !writes && (word.initialized & bytes) != bytes)
        fail("shared memory is read before it is written");
      use(word, bytes, writes);
    }
  }

  // The n-th times that the lanes of a warp come to one instruction make one request.
  void request(const void* instruction, std::uintptr_t address, std::size_t size, bool writes) {
    const int n = visits[{instruction, running.thread}]++;
    traffic.bytes_wanted += size;
    if (requests.emplace(instruction, running.thread / kWarp, n, address / kSector).second)
      traffic.bytes_requested += kSector;
    if (sectors.insert(address / kSector * 2 + (writes ? 1 : 0)).second)
      traffic.bytes_moved += kSector;
  }

  std::string fault;
  std::unordered_map<std::uintptr_t, std::array<Word, kPageWords>> pages;
  std::uintptr_t shared_begin = 0;
  std::vector<Word> shared;

  Traffic traffic;
  std::map<std::pair<const void*, int>, int> visits;
  std::set<std::tuple<const void*, int, int, std::uintptr_t>> requests;
  std::unordered_set<std::uintptr_t> sectors;
};

Checks* checks = nullptr;  // only while a kernel runs
bool in_hook = false;      // the linker may have given us instrumented copies of inline functions

template <class Check>
void with_checks(const Check& check) {
  if (checks == nullptr || in_hook) return;
  in_hook = true;
  check(*checks);
  in_hook = false;
}

[[gnu::noinline]] void check_access(const void* address, std::size_t size, bool writes) {
  with_checks([&](Checks& c) { c.access(address, size, writes); });
}

// Every access of a kernel comes here, so it does as little as it can when there are no checks.
[[gnu::always_inline]] inline void hook(const void* address, std::size_t size, bool writes) {
  if (checks != nullptr) check_access(address, size, writes);
}

}  // namespace

void begin_checks() {
  if (controls().checks_kernels) checks = new Checks;
}

void begin_block(const void* shared, std::size_t bytes) {
  with_checks([&](Checks& c) {
    c.shared_begin = reinterpret_cast<std::uintptr_t>(shared);
    c.shared.assign((bytes + 3) / 4, {});
    c.visits.clear();
    c.requests.clear();
  });
}

std::string end_checks(const char* name) {
  const std::unique_ptr<Checks> ended(std::exchange(checks, nullptr));
  if (!ended) return "";
  ended->traffic.kernel = boost::core::demangle(name);
  if (controls().counts_sectors) controls().traffic.push_back(ended->traffic);
  return ended->fault;
}

void note_request(const void* address, std::size_t bytes, bool writes) {
  const void* instruction = __builtin_return_address(0);
  with_checks([&](Checks& c) {
    const auto at = reinterpret_cast<std::uintptr_t>(address);
    if (at % bytes != 0) c.fail("a misaligned access");
    if (controls().counts_sectors) c.request(instruction, at, bytes, writes);
  });
}

}  // namespace mock_cuda

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): GCC's signatures
#define HOOKS(size)                                                      \
  void __tsan_read##size(void* at) { mock_cuda::hook(at, size, false); } \
  void __tsan_write##size(void* at) { mock_cuda::hook(at, size, true); }

#pragma GCC visibility push(hidden)
extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __tsan_read_range(void* at, std::size_t size) { mock_cuda::hook(at, size, false); }
void __tsan_write_range(void* at, std::size_t size) { mock_cuda::hook(at, size, true); }
void __tsan_init() {}
void __tsan_vptr_update(void** /*at*/, void* /*value*/) {}
// For the counts of shared pointers, in the host code beside the kernels.
int __tsan_atomic32_fetch_add(volatile int* at, int amount, int /*order*/) {
  return __atomic_fetch_add(at, amount, __ATOMIC_SEQ_CST);
}
long __tsan_atomic64_load(const volatile long* at, int /*order*/) {
  return __atomic_load_n(at, __ATOMIC_SEQ_CST);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
