#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "exec/arena.hpp"
#include "exec/plan.hpp"

namespace caffe {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kMaxBytesToCentre = 32 << 20;  // more would not stay in any cache
constexpr std::size_t kMaxToPackTightly = 4000;

// A range of the arena, which is live from the first step that uses it to the last.
struct Block {
  bool meets(const Block& other) const { return first <= other.last && other.first <= last; }

  std::size_t bytes = 0;
  std::size_t first = SIZE_MAX, last = 0;
  std::size_t offset = 0;
  std::size_t stage = 0;  // how many layers with dynamic shapes have been measured at `first`
};

std::vector<Block> lifetimes(const Plan& plan, bool reuse) {
  std::vector<Block> blocks(plan.slots.size());
  std::size_t stage = 0;
  for (std::size_t time = 0; time < plan.steps.size(); ++time) {
    if (time < plan.statistics_begin && plan.halts_at(plan.steps[time])) ++stage;
    for_slots(plan.steps[time], [&](SlotId id) {
      const Slot& slot = plan.slots[id];
      if (slot.home != Slot::Home::kArena) return;
      blocks[id].bytes =
          (slot.type.bytes() + kArenaRedZone + kAlignment - 1) / kAlignment * kAlignment;
      if (blocks[id].first > time) {
        blocks[id].first = time;
        blocks[id].stage = stage;
      }
      blocks[id].last = slot.kept || !reuse ? plan.steps.size() : time;
    });
  }
  return blocks;
}

// Stores results over operands that die in the same step. Returns each slot's block.
std::vector<SlotId> merge_in_place(const Plan& plan, std::vector<Block>& blocks) {
  std::vector<SlotId> block_of(blocks.size());
  std::iota(block_of.begin(), block_of.end(), 0);
  for (std::size_t time = 0; time < plan.steps.size(); ++time) {
    const Step& step = plan.steps[time];
    if (!(step.in_place || step.saves_in_place) || step.result() == kNoSlot) continue;
    const SlotId result = step.result();
    const auto dying = std::ranges::find_if(step.overwritable(), [&](const Operand& operand) {
      const SlotId id = operand.slot;
      int uses = 0;
      for_slots(step, [&](SlotId used) { uses += used == id ? 1 : 0; });
      const Block& block = blocks[block_of[id]];
      // An operand that is broadcast can be smaller than the result, or in another order.
      const TensorType& type = plan.slots[result].type;
      const bool corresponds =
          operand.type.count() == type.count() && operand.type.layout == type.layout;
      return uses == 1 && (corresponds || step.saves_in_place) &&
             (block.last == time || replaces_blob(plan, step)) &&
             block.bytes == blocks[result].bytes;
    });
    if (dying == step.overwritable().end()) continue;
    block_of[result] = block_of[dying->slot];
    blocks[block_of[result]].last = blocks[result].last;
    blocks[result].bytes = 0;
  }
  return block_of;
}

// A plan's blocks, to be placed.
struct Storage {
  Storage(const Plan& plan, bool reuse)
      : blocks(lifetimes(plan, reuse)), block_of(merge_in_place(plan, blocks)) {}

  void apply_to(Plan& plan, std::size_t total) const {
    plan.arena_bytes = total;
    for (std::size_t id = 0; id < blocks.size(); ++id)
      plan.slots[id].offset = blocks[block_of[id]].offset;
  }

  std::vector<Block> blocks;
  std::vector<SlotId> block_of;
};

// Stage by stage, so that no block's place depends on shapes that are measured later.
std::vector<Block*> largest_first(std::vector<Block>& blocks) {
  std::vector<Block*> waiting;
  for (Block& block : blocks) {
    if (block.bytes > 0) waiting.push_back(&block);
  }
  std::ranges::stable_sort(waiting, [](const Block* a, const Block* b) {
    return std::pair(a->stage, b->bytes) < std::pair(b->stage, a->bytes);
  });
  return waiting;
}

// Each at the lowest offset that is free throughout its life. Returns the total.
std::size_t place_largest_first(std::vector<Block>& blocks) {
  std::vector<Block> placed;  // sorted by offset
  std::size_t total = 0;
  for (Block* block : largest_first(blocks)) {
    for (const Block& other : placed) {
      if (other.offset >= block->offset + block->bytes) break;
      if (other.meets(*block)) block->offset = std::max(block->offset, other.offset + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), *block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

// Each in the middle of the smallest earlier block whose memory is free throughout its life.
std::size_t place_centred(std::vector<Block>& blocks) {
  std::vector<std::vector<const Block*>> stacks;  // each begins with its largest
  std::size_t total = 0;
  for (Block* block : largest_first(blocks)) {
    const auto stack = std::find_if(stacks.rbegin(), stacks.rend(), [&](const auto& others) {
      return std::ranges::none_of(others, [&](const Block* other) { return other->meets(*block); });
    });
    if (stack == stacks.rend()) {
      block->offset = std::exchange(total, total + block->bytes);
      stacks.push_back({block});
      continue;
    }
    const Block& base = *stack->front();
    block->offset = base.offset + (base.bytes - block->bytes) / (2 * kAlignment) * kAlignment;
    stack->push_back(block);
  }
  return total;
}

// Places blocks in order of first use, each in the smallest gap that holds it. This packs less
// tightly, but takes about linear time in the number of blocks, not quadratic.
std::size_t place_in_order(std::vector<Block>& blocks) {
  std::vector<std::tuple<std::size_t, bool, Block*>> events;  // within a step, frees come first
  for (Block& block : blocks) {
    if (block.bytes > 0)
      events.insert(events.end(), {{block.first, true, &block}, {block.last + 1, false, &block}});
  }
  std::ranges::sort(events);
  std::map<std::size_t, std::size_t> gaps{{0, SIZE_MAX}};                // begin, end
  std::set<std::pair<std::size_t, std::size_t>> by_size{{SIZE_MAX, 0}};  // bytes, begin
  const auto take = [&](std::size_t begin) {
    const std::size_t end = gaps.extract(begin).mapped();
    by_size.erase({end - begin, begin});
    return end;
  };
  std::size_t total = 0;
  for (const auto& [time, born, block] : events) {
    if (born) block->offset = by_size.lower_bound({block->bytes, 0})->second;
    std::size_t begin = block->offset;
    std::size_t end = begin + block->bytes;
    total = std::max(total, end);
    if (born) {
      begin = std::exchange(end, take(begin));
    } else {
      if (gaps.contains(end)) end = take(end);
      const auto next = gaps.lower_bound(begin);
      if (next != gaps.begin() && std::prev(next)->second == begin)
        take(begin = std::prev(next)->first);
    }
    if (begin == end) continue;
    gaps[begin] = end;
    by_size.insert({end - begin, begin});
  }
  return total;
}

std::size_t peak_before(const std::vector<Block>& blocks, std::size_t end) {
  std::vector<std::size_t> live(end + 1);  // differences at first, which may wrap around
  for (const Block& block : blocks) {
    live[std::min(block.first, end)] += block.bytes;
    live[std::min(block.last + 1, end)] -= block.bytes;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());
  return std::ranges::max(live);
}

}  // namespace

void assign_storage(Plan& plan, bool reuse) {
  Storage storage(plan, reuse);
  std::vector<Block>& blocks = storage.blocks;
  storage.apply_to(plan, blocks.size() <= kMaxToPackTightly ? place_largest_first(blocks)
                                                            : place_in_order(blocks));
  plan.forward_bytes = peak_before(blocks, plan.backward_begin);
}

void centre_storage(Plan& plan, std::size_t limit) {
  if (plan.arena_bytes > kMaxBytesToCentre || plan.slots.size() > kMaxToPackTightly) return;
  if (std::ranges::any_of(plan.graph.values, &Value::has_dynamic_shape)) return;
  Storage storage(plan, true);
  const std::size_t total = place_centred(storage.blocks);
  if (total <= std::min(limit, plan.arena_bytes * 3 / 2)) storage.apply_to(plan, total);
}

}  // namespace caffe
