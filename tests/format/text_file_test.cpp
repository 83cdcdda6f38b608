#include "support/support.hpp"

namespace caffe::testing {
namespace {

using namespace std::string_literals;
using TextFile = InFolder;

std::string text_of(const std::string& bytes) {
  write_file("a.txt", bytes);
  return read_text_file("a.txt");
}

std::string as_utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST_F(TextFile, EveryEncodingGivesTheSameText) {
  const std::string text = "a \u00e9\u4e2d\U0001f600.png 1\r\n";
  const std::u16string wide = u"a \u00e9\u4e2d\U0001f600.png 1\r\n";
  EXPECT_EQ(text_of(text), text);
  EXPECT_EQ(text_of("\ufeff" + text), text);
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(text_of(as_utf16(wide, big_endian)), text);
    EXPECT_EQ(text_of(as_utf16(u"\ufeff" + wide, big_endian)), text);
    EXPECT_EQ(text_of(as_utf16(u"\ufeff\u4e00", big_endian)), "\u4e00");
  }
}

TEST_F(TextFile, BytesThatAreNotUtf8PassThrough) {
  for (const std::string& text : {"caf\xe9.png 1\n"s, "\xff\x80\xc3"s, "\xe9"s, "\xef\xbb"s}) {
    EXPECT_EQ(text_of(text), text);
    EXPECT_EQ(text_of("\ufeff" + text), text);
  }
}

TEST_F(TextFile, TheShortestFilesOpen) {
  for (const char* empty : {"", "\ufeff", "\xff\xfe", "\xfe\xff"}) EXPECT_EQ(text_of(empty), "");
  EXPECT_EQ(text_of("a"), "a");
}

TEST_F(TextFile, DamagedUtf16Opens) {
  EXPECT_EQ(text_of(as_utf16(u"ab", false) + "c"), "ab");
  EXPECT_EQ(text_of(as_utf16({u'a', u'b', char16_t{0xdc00}, u'z'}, false)), "ab\xed\xb0\x80z");
}

TEST_F(TextFile, BinaryFilesAreRefused) {
  for (const std::string& bytes : {"abcd\0e"s, "\0\0\0\0"s, "a\0b\0\0\0"s, "\1\0\0\0wxyz"s})
    EXPECT_THAT(error_of([&] { text_of(bytes); }), HasSubstr("binary file"));
}

}  // namespace
}  // namespace caffe::testing
