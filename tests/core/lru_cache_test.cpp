#include "core/lru_cache.hpp"

#include "core/error.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

TEST(LruCache, EvictsTheLeastRecentlyUsed) {
  LruCache<char, std::unique_ptr<char>> cache(2);
  std::string made;
  for (const char key : std::string("abacab")) {
    const auto make = [&] {
      made += key;
      return std::make_unique<char>(key);
    };
    EXPECT_EQ(*cache.get_or_create(key, make), key);
  }
  EXPECT_EQ(made, "abcb");
  EXPECT_EQ(cache.size(), 2);
}

TEST(LruCache, MakingAValueMayFailOrClear) {
  LruCache<int, int> cache(1);
  cache.get_or_create(1, [] { return 10; }) += 1;
  EXPECT_EQ(error_of([&] { cache.get_or_create(2, []() -> int { fail("no"); }); }), "no");
  EXPECT_EQ(cache.get_or_create(1, [] { return 0; }), 11);
  const auto clear_and_make = [&] {
    cache.clear();
    return 20;
  };
  EXPECT_EQ(cache.get_or_create(2, clear_and_make), 20);
  EXPECT_EQ(cache.size(), 1);
}

}  // namespace
}  // namespace caffe::testing
