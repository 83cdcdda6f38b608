#include "format/net_description.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

using PrototxtFile = InFolder;

std::string parse_error(const std::string& text) {
  write_file("net.prototxt", text);
  return error_of([] { Settings::read("net.prototxt", "NetParameter"); });
}

std::string layers_of(const std::string& text, const NetVariant& variant) {
  std::string names;
  for (const LayerSpec& spec :
       describe_net(Settings::parse(text, "NetParameter", {}), variant).layers) {
    names += spec.name;
  }
  return names;
}

TEST_F(PrototxtFile, ErrorsNameTheLineTheLayerAndTheNearestWord) {
  EXPECT_TRUE(
      mentions(parse_error("layer {\n convolution_param {\n  num_ouput: 3\n }\n name: 'c'\n}"),
               {"net.prototxt:3", "layer \"c\"", "num_ouput", "\"num_output\""}));
  EXPECT_TRUE(mentions(parse_error("layer {\n name: 'p'\n pooling_param {\n  pool: AVG\n }\n}"),
                       {"net.prototxt:4", "layer \"p\"", "AVG", "\"AVE\""}));
  EXPECT_TRUE(mentions(parse_error("layer {\n name: 'c'\n convolution_param { pad: -1 }\n}"),
                       {"net.prototxt:3", "pad"}));
}

TEST_F(PrototxtFile, AnUnclosedBlockIsReportedWhereItOpens) {
  EXPECT_TRUE(mentions(parse_error("name: 'n'\nlayer {\n name: 'a'\n\nlayer {\n name: 'b'\n}"),
                       {"net.prototxt:2", "layer \"a\"", "not closed"}));
  EXPECT_TRUE(mentions(parse_error("layer { name: 'a' }\nlayer {\n name: 'b'\n"),
                       {"net.prototxt:2", "not closed"}));
}

TEST_F(PrototxtFile, TypographicQuotesAndBinaryFilesAreNamed) {
  EXPECT_TRUE(mentions(parse_error("\nname: \u201cnet\u201d"),
                       {"net.prototxt:2", "column 7", "typographic"}));
  EXPECT_THAT(parse_error(std::string("\n\0\1", 3)), HasSubstr("binary"));
}

TEST_F(PrototxtFile, WindowsFormsReadAlike) {
  EXPECT_EQ(parse_error("\xef\xbb\xbfname: 'n'\r\nlayer { name: 'a' }\r\n"), "no error");
  write_file("wide.txt", std::string("\xff\xfe"
                                     "a\0\xe9\0\xac\x20\x3d\xd8\x00\xde",
                                     12));
  EXPECT_EQ(read_text_file("wide.txt"), "a\u00e9\u20ac\U0001f600");
}

TEST(NetDescription, RulesSelectLayers) {
  const std::string net = R"(
    layer { name: 'a' }
    layer { name: 'b' include { phase: TRAIN } }
    layer { name: 'c' exclude { phase: TRAIN } }
    layer { name: 'd' include { stage: 'x' stage: 'y' } include { min_level: 2 max_level: 3 } }
    layer { name: 'e' include { not_stage: 'x' } })";
  EXPECT_EQ(layers_of(net, {NetPhase::kTrain}), "abe");
  EXPECT_EQ(layers_of(net, {NetPhase::kTest, 2}), "acde");
  EXPECT_EQ(layers_of(net, {NetPhase::kTest, 4, {"x"}}), "ac");
  EXPECT_EQ(layers_of("state { stage: 'y' }" + net, {NetPhase::kTest, 0, {"x"}}), "acd");
}

TEST(NetDescription, InputsOutsideLayersBecomeAnInputLayer) {
  for (const char* shape : {"input_dim: [2, 3, 4, 5]", "input_shape { dim: [2, 3, 4, 5] }"}) {
    const LayerSpec first =
        describe_text(concat("input: 'x' ", shape, layer("ReLU", "x", "y"))).layers[0];
    EXPECT_EQ(first.type, "Input");
    EXPECT_THAT(read_shapes(first.settings.block("input_param"), "shape"),
                ElementsAre(Shape{2, 3, 4, 5}));
  }
}

}  // namespace
}  // namespace caffe::testing
