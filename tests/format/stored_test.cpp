#include "format/stored.hpp"

#include "support/support.hpp"

namespace caffe::testing {
namespace {

using StoredFiles = InFolder;
using namespace std::string_literals;

// A length-delimited field, written by hand so that the schema is tested too.
std::string field(int number, const std::string& body) {
  const int tag = number << 3 | 2;
  const std::string key =
      tag < 128 ? std::string{static_cast<char>(tag)}
                : std::string{static_cast<char>(tag | 128), static_cast<char>(tag >> 7)};
  return key + static_cast<char>(body.size()) + body;
}

LayerWeights read_one_layer(const std::string& bytes) {
  write_file("w.caffemodel", bytes);
  return read_caffemodel("w.caffemodel").layers.at(0);
}

TEST_F(StoredFiles, RawDataInEachType) {
  const std::string shape = field(7, field(1, "\2"));
  for (const std::string& payload :
       {"\x50\0"s + field(12, "\0\0\0\0\0\0\xf8\x3f\0\0\0\0\0\0\0\xc0"s),
        "\x50\1"s + field(12, "\0\0\xc0\x3f\0\0\0\xc0"s), "\x50\2"s + field(12, "\0\x3e\0\xc0"s)}) {
    const LayerWeights layer =
        read_one_layer(field(100, field(1, "a") + field(7, shape + payload)));
    EXPECT_THAT(layer.blobs.at(0).values, ElementsAre(1.5, -2));
    EXPECT_TRUE(layer.nvcaffe_order);
  }
}

TEST_F(StoredFiles, V1LayersWithFourDimensionalShapes) {
  const std::string blob = "\x08\1\x10\1\x18\1\x20\1"s + field(5, "\0\0\xc0\x3f"s);
  const LayerWeights layer = read_one_layer(field(2, field(4, "old") + field(6, blob)));
  EXPECT_EQ(layer.name, "old");
  EXPECT_TRUE(close(layer.blobs.at(0), {{1, 1, 1, 1}, {1.5}}, 0));
}

TEST_F(StoredFiles, WhatIsNotACaffemodelIsNamed) {
  write_caffemodel("good", {"net", {{.name = "a", .blobs = {random_array({50}, 1)}}}});
  write_solverstate("state", {3, 0, "good"});
  write_file("empty", "");
  write_file("cut", read_file("good").substr(0, 100));
  write_file("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n");
  for (const auto& [name, cause] : std::map<std::string, std::string>{{"absent", "No such file"},
                                                                      {"empty", "0 bytes"},
                                                                      {"cut", "cut short"},
                                                                      {"pointer", "Git LFS"},
                                                                      {"state", "solver state"}}) {
    EXPECT_TRUE(mentions(error_of([path = name] { read_caffemodel(path); }), {name, cause}));
  }
  EXPECT_TRUE(mentions(error_of([] { read_solverstate("good"); }), {"holds weights", "-weights"}));
}

TEST_F(StoredFiles, ARecordMustHoldWhatItsShapeSays) {
  const std::string value =
      serialize_record({.channels = 3, .height = 2, .width = 2, .bytes = "abc"});
  EXPECT_TRUE(mentions(error_of([&] { parse_record(value); }), {"3x2x2", "3 values"}));
}

TEST_F(StoredFiles, AFailedWriteLeavesNothing) {
  fs::create_directories("taken/inside");
  EXPECT_TRUE(mentions(error_of([] { write_file("taken", "text"); }), {"cannot write taken"}));
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
}

}  // namespace
}  // namespace caffe::testing
