// Untidy and damaged lists, images and databases, through the real programs.
#include "cli/project.hpp"
#include "data/image_file.hpp"
#include "support/image_files.hpp"

namespace caffe::testing {
namespace {

class BadData : public Project {
 protected:
  /// The bytes of the trained weights.
  static std::string result() {
    train();
    return read_file("out/run_iter_6.caffemodel");
  }

  static void write_classifier(const std::string& data_layer) {
    write_file("net.prototxt", "layer { name: 'data' top: ['data', 'label'] " + data_layer + R"( }
layer { name: 'fc' type: 'InnerProduct' bottom: 'data' top: 'fc' inner_product_param { num_output: 3 weight_filler { type: 'xavier' } } }
layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: ['fc', 'label'] top: 'loss' })");
    write_file("solver.prototxt",
               replaced(read_file("solver.prototxt"), "base_lr: 0.1", "base_lr: 0.1e-6"));
  }
  static void classify_from_list(const std::string& more = "") {
    write_classifier(
        "type: 'ImageData' image_data_param { source: 'list' root_folder: 'images' batch_size: 2 "
        "} " +
        more);
  }
  static void segment_from_databases() {
    succeed(
        "convert_image_labels images.txt labels.txt a b && sed -i 's/LabelListData/LabelData/; "
        "s/images.txt/a/; s/labels.txt/b/' net.prototxt");
  }

  static constexpr const char* kTrain = "caffe train -solver solver.prototxt";
};

std::string utf16(const std::u16string& text) {
  return {reinterpret_cast<const char*>(text.data()), 2 * text.size()};
}

TEST_F(BadData, UntidyListsGiveTheSameWeightsAndRecords) {
  classify_from_list();
  fs::rename("images/1.png", "images/a \u00e9.png");
  const auto outcome = [](const std::string& list) {
    write_file("list", list);
    succeed("rm -rf db; convert_imageset images list db");
    return result() + read_file("db/data.mdb");
  };
  const std::string clean = outcome("0.png 2\na \u00e9.png 1\n");
  for (const std::string& list : std::vector<std::string>{
           "\xef\xbb\xbf\r\n0.png\t2  \r\n\r\n a \u00e9.png   1",
           "0.png,2\n\"a \u00e9.png\", \"1\",\n,,\n", "'0.png';2.0\ra \u00e9.png;1.000\r",
           utf16(u"\ufeff0.png 2\r\na \u00e9.png 1\r\n"), utf16(u"0.png 2\na \u00e9.png 1\n")}) {
    EXPECT_TRUE(outcome(list) == clean) << list;
  }
}

class SeparateSources : public BadData {
 protected:
  void SetUp() override {
    BadData::SetUp();
    succeed("for n in images labels; do sed 's/$/ 0/' $n.txt >$n.list; done");
    edit("solver.prototxt", "test_iter: 6 test_interval: 3", "");
  }
  static void use(const std::string& images, const std::string& labels) {
    write_file("net.prototxt", "layer { name: 'images' top: 'x' transform_param { scale: 0.01 } " +
                                   images + " }\nlayer { name: 'labels' top: 'label' " + labels +
                                   " }\n" +
                                   layer("Convolution", "x", "y",
                                         "convolution_param { num_output: 3 kernel_size: 1 "
                                         "weight_filler { type: 'msra' } }") +
                                   layer("SoftmaxWithLoss", "y label", "loss"));
  }
  static std::string from_list(const std::string& name, const std::string& more = "") {
    return concat("type: 'ImageData' image_data_param { source: '", name, ".list' batch_size: 2 ",
                  more, " }");
  }
};

TEST_F(SeparateSources, LabelMapsKeepTheirValuesInEveryFormAndByEveryRoute) {
  const std::string size = "new_height: 20 new_width: 30";
  use(from_list("images", size), from_list("labels", size + " is_color: false"));
  const auto loss = [] { return logged(train(), ", loss = "); };
  const double clean = loss();
  for (int i = 0; i < 6; ++i) {
    const std::string path = concat("labels/", i, ".png");
    cv::Mat wide;
    load_labels(path).convertTo(wide, CV_16U);
    write_file(path,
               i % 2 == 0 ? encode_image(wide, ImageFormat::kPng) : palette_png(load_labels(path)));
  }
  EXPECT_EQ(loss(), clean);
  use(from_list("images", size), "type: 'Data' data_param { source: 'db' batch_size: 2 }");
  for (const char* flags : {"-gray", "-gray -encoded", "-label_maps"}) {
    succeed(concat("rm -rf db; convert_imageset -resize_height 20 -resize_width 30 ", flags,
                   " . labels.list db"));
    EXPECT_EQ(loss(), clean) << flags;
  }
  EXPECT_THAT(succeed("convert_imageset -gray . images.list pictures"),
              Not(HasSubstr("label maps")));
}

TEST_F(SeparateSources, MustAgreeInSizeAndNumber) {
  use(from_list("images"), from_list("labels", "new_height: 20 new_width: 16"));
  expect_refusal(kTrain, {"16x20", "20x16"});
  use(from_list("images"), from_list("labels"));
  succeed("sed -i 1d labels.list");
  expect_refusal(kTrain, {"layer \"labels\"", "5 samples", "6 images"});
}

TEST_F(BadData, PairsInDifferentOrdersGetAWarning) {
  succeed(
      "for n in images labels; do sed 's/$/ 0/' $n.txt >$n.list; done; tac labels.txt >t; mv t "
      "labels.txt");
  EXPECT_TRUE(mentions(train(), {"images/0.png", "labels/5.png", "different orders"}));
  succeed(
      "convert_imageset -shuffle . images.list a && convert_imageset -gray . labels.list b && sed "
      "-i 's/LabelListData/LabelData/; s/images.txt/a/; s/labels.txt/b/' net.prototxt");
  EXPECT_THAT(train(), HasSubstr("different orders"));
}

TEST_F(BadData, AListsClassesAreCheckedBeforeTheFirstIteration) {
  classify_from_list();
  edit("solver.prototxt", "max_iter: 6", "max_iter: 0");
  write_file("list", "0.png 1.000e+00\n1.png 2\n2.png 3\n");
  expect_refusal(kTrain, {"label 3", "list:3"});
  write_file("list", "0.png 1,5\n");
  expect_refusal(kTrain, {"list:1", "\"1,5\"", "not one whole number"});
}

TEST_F(BadData, WindowsFormsOfPairListsAndPrototxts) {
  const std::string clean = result();
  succeed(
      R"(sed -i 's,/,\\,' images.txt && sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' images.txt labels.txt *.prototxt)");
  EXPECT_TRUE(result() == clean);
}

TEST_F(BadData, BadListsAreNamedByEveryReader) {
  write_file("short.txt", "labels/0.png\n");
  expect_refusal("convert_image_labels images.txt short.txt a b",
                 {"images.txt lists 6", "short.txt lists 1"});
  edit("net.prototxt", "labels.txt", "short.txt");
  expect_refusal(kTrain, {"images.txt lists 6", "short.txt lists 1"});
  classify_from_list();
  for (const char* reader : {kTrain, "convert_imageset images list db"}) {
    fs::remove("list");
    expect_refusal(reader, {"list", "No such file"});
    for (const auto& [text, found] :
         {std::pair("\n \n", "is empty"),
          {"0.png 1\n1.png\n", "list:2: the label is missing in \"1.png\""},
          {"0.png cat", "list:1: the label \"cat\""},
          {"0.png 0.5", "list:1: the label \"0.5\""},
          {"0.png 1\n9.png 1", "images/9.png (list:2): No such file"}}) {
      write_file("list", text);
      expect_refusal(reader, {found});
    }
  }
  write_file("list", "0.png 1\n1.png -1\n");
  expect_refusal(kTrain, {"layer \"loss\"", "label -1", "0 to 2", "images/1.png (list:2)"});
}

TEST_F(BadData, DamagedImagesAreSkippedOnlyOnRequest) {
  const std::string jpeg = encode_image(random_image(20, 16, CV_8UC3, 1), ImageFormat::kJpeg);
  for (const auto& [bytes, cause] : {std::pair(jpeg.substr(0, jpeg.size() - 40), "cut short"),
                                     {"<html>", "not a"},
                                     {"", "empty"}}) {
    write_file("images/4.png", bytes);
    expect_refusal(kTrain, {"images/4.png (images.txt:5)", cause});
  }
  succeed("sed -i 's/label_list_path/check_image_files: true &/' net.prototxt");
  EXPECT_THAT(train(), HasSubstr("Skipped 1 of 6"));
  const std::string skipping = result();
  succeed("sed -i 5d images.txt labels.txt");
  EXPECT_TRUE(result() == skipping);
}

TEST_F(BadData, SizesThatDoNotFit) {
  save_image("labels/2.png", random_image(16, 20, CV_8UC1, 1, 3));
  expect_refusal(kTrain, {"images/2.png", "20x16", "labels/2.png", "16x20"});
  save_image("images/1.png", random_image(9, 30, CV_8UC3, 1));
  write_file("list", "0.png 1\n1.png 0\n");
  classify_from_list();
  expect_refusal(kTrain, {"images/1.png (list:2)", "9x30", "20x16"});
  edit("net.prototxt", "image_data_param", "transform_param { crop_size: 10 } image_data_param");
  expect_refusal(kTrain, {"images/1.png (list:2)", "9x30", "crop_size of 10"});
}

TEST_F(BadData, SmallImagesArePaddedWithVoidLabels) {
  edit("net.prototxt", "crop_size: 12", "crop_size: 24");
  edit("net.prototxt", "top: \"loss\"", "top: \"loss\" loss_param { ignore_label: 255 }");
  EXPECT_THAT(train(), HasSubstr("Optimization Done."));
}

TEST_F(BadData, EveryFormOfLabelMapGivesTheSameWeights) {
  const std::string clean = result();
  cv::Mat wide;
  load_labels("labels/0.png").convertTo(wide, CV_16U);
  save_image("labels/0.png", wide);
  cv::Mat tripled;
  cv::merge(std::vector(3, load_labels("labels/1.png")), tripled);
  save_image("labels/1.png", tripled);
  write_file("labels/2.png", palette_png(load_labels("labels/2.png")));
  EXPECT_TRUE(result() == clean);
  wide = 258;
  save_image("labels/0.png", wide);
  expect_refusal(kTrain, {"label 258", "labels/0.png"});
  fs::copy("images/0.png", "labels/0.png", fs::copy_options::overwrite_existing);
  expect_refusal(kTrain, {"labels/0.png (labels.txt:1)", "3 channels", "class indices"});
}

TEST_F(BadData, ExifRotationIsAppliedWithAWarning) {
  const std::string turned =
      with_orientation(encode_image(random_image(16, 20, CV_8UC3, 1), ImageFormat::kJpeg), 6);
  save_image("images/3.png", decode_image(turned, Pixels::kColour).pixels);
  const std::string upright = result();
  write_file("images/3.png", turned);
  EXPECT_THAT(train(), HasSubstr("images/3.png (images.txt:4) is turned upright"));
  EXPECT_TRUE(read_file("out/run_iter_6.caffemodel") == upright);
}

TEST_F(BadData, ReadOnlyDatabasesServeTwoRunsAtOnce) {
  segment_from_databases();
  const std::string alone = result();
  succeed(
      "chmod -R a-w a b; sed 's,out/,other/,' solver.prototxt >other.prototxt; caffe train -solver "
      "other.prototxt & job=$!; "
      "caffe train -solver solver.prototxt && wait $job && chmod -R u+w a b");
  EXPECT_TRUE(read_file("out/run_iter_6.caffemodel") == alone &&
              read_file("other/run_iter_6.caffemodel") == alone);
  EXPECT_EQ(succeed("ls -A a b"), "a:\ndata.mdb\n\nb:\ndata.mdb\n");
}

TEST_F(BadData, BadDatabases) {
  segment_from_databases();
  const std::string whole = read_file("b/data.mdb");
  const std::size_t pages = 2 * sysconf(_SC_PAGESIZE);  // the headers
  for (const auto& [bytes, cause] :
       {std::pair(whole.substr(0, whole.size() - 1), "cut short"),
        {"", "empty"},
        {whole.substr(0, pages) + std::string(whole.size() - pages, '\0'), "damaged"},
        {whole.substr(0, pages + 16) + std::string(whole.size() - pages - 16, '\xf0'),
         "damaged"}}) {
    write_file("b/data.mdb", bytes);
    expect_refusal(kTrain, {"layer \"data\"", "database b ", cause});
  }
  fs::remove_all("b");
  expect_refusal(kTrain, {"layer \"data\"", "database b ", "missing"});
  succeed("sed -i 1d images.txt labels.txt && convert_image_labels images.txt labels.txt c b");
  expect_refusal(kTrain, {"a holds 6", "b holds 5"});
}

TEST_F(BadData, ADatabaseThatIsCutDuringTrainingGivesAnErrorAndASnapshot) {
  segment_from_databases();
  edit("solver.prototxt", "max_iter: 6", "max_iter: 100000000");
  edit("solver.prototxt", "snapshot: 2", "");
  expect_refusal(concat(kTrain,
                        " 2>log & until grep -q 'Iteration 3' log || ! kill -0 $!; do sleep "
                        "0.01; done; truncate -s 0 a/data.mdb; wait $! || { cat log; exit 1; }"),
                 {"database a ", "cut short"});
  EXPECT_THAT(succeed("ls out"), HasSubstr(".solverstate"));
}

TEST_F(BadData, SixteenBitImagesAreCutWithOneWarning) {
  classify_from_list();
  write_file("list", "0.png 2\n1.png 1\n");
  const std::string clean = result();
  for (const char* path : {"images/0.png", "images/1.png"}) {
    cv::Mat wide;
    decode_image(read_file(path), Pixels::kColour).pixels.convertTo(wide, CV_16U, 256, 255);
    save_image(path, wide);
  }
  for (const std::string& log : {train(), succeed("convert_imageset images list db")}) {
    EXPECT_THAT(log, HasSubstr(") has 16 bits"));
    EXPECT_EQ(log.find("16 bits"), log.rfind("16 bits"));
  }
  EXPECT_TRUE(read_file("out/run_iter_6.caffemodel") == clean);
}

TEST_F(BadData, ListsOfOneLengthShuffleAlike) {
  const auto order = [](const std::string& list) {
    return succeed(concat("sed 's/$/ 0/' ", list,
                          ".txt >list && convert_imageset -shuffle ./ list ", list,
                          "_db 2>log && grep -aoE '0000000[0-9]_[a-z]+/[0-9]' ", list,
                          "_db/data.mdb | sort -u | cut -d/ -f2 | tr -d '\\n'"));
  };
  const std::string images = order("images");
  EXPECT_EQ(images.size(), 6);
  EXPECT_NE(images, "012345");
  EXPECT_EQ(order("labels"), images);
}

}  // namespace
}  // namespace caffe::testing
