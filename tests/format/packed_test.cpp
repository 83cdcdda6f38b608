#include "format/packed.hpp"

#include <cmath>
#include <numeric>

#include "support/support.hpp"

namespace caffe::testing {
namespace {

TEST(Packed, EveryFloat16HasItsValue) {
  std::vector<std::uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  const auto values = unpack_float16({reinterpret_cast<const char*>(all.data()), 2 * all.size()});
  ASSERT_EQ(values.size(), all.size());
  for (const std::uint16_t bits : all) {
    const int exponent = bits >> 10 & 31;
    const auto fraction = static_cast<float>(bits & 1023);
    if (exponent == 31 && fraction != 0) {
      ASSERT_TRUE(std::isnan(values[bits])) << bits;
      continue;
    }
    const float finite =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    ASSERT_EQ(std::abs(values[bits]), exponent == 31 ? INFINITY : finite) << bits;
    ASSERT_EQ(std::signbit(values[bits]), bits >= 0x8000) << bits;
  }
  EXPECT_THAT(unpack_float16("x"), ElementsAre());
}

}  // namespace
}  // namespace caffe::testing
