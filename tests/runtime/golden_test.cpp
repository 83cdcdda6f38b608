// Results computed by real BVLC Caffe 1.0, through the public interface.
#include "caffe/caffe.hpp"
#include "data/database.hpp"
#include "data/list_file.hpp"
#include "data/record_image.hpp"
#include "format/npy.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using Golden = InFolder;

// Calls `use(name, array)` for each file `<kind>_<name>.npy`, and returns their number.
int for_arrays(const fs::path& folder, const std::string& kind,
               const std::function<void(const std::string&, const Array&)>& use) {
  int count = 0;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string stem = path.stem();
    if (!stem.starts_with(kind + "_")) continue;
    SCOPED_TRACE(stem);
    use(stem.substr(kind.size() + 1), read_npy(path));
    ++count;
  }
  return count;
}

void check_layer_case(const fs::path& folder, bool optimize) {
  const bool training = read_net(folder / "net.prototxt").block("state").text("phase") == "TRAIN";
  Net net(folder / "net.prototxt", {.variant = {training ? NetPhase::kTrain : NetPhase::kTest},
                                    .run = test_options(2, optimize)});
  net.load_weights(folder / "weights.caffemodel");
  const auto check_blob_of_layer = [&](auto read) {
    return [&net, read](const std::string& name, const Array& expected) {
      const std::vector<std::string> parts = split(name, '_');
      EXPECT_TRUE(close((net.*read)(parts[0]).at(std::stoi(parts[1])), expected));
    };
  };
  const double tolerance =
      folder.filename().string().starts_with("argmax") ? 0 : device_tolerance();

  for_arrays(folder, "in",
             [&](const std::string& name, const Array& array) { net.set_input(name, array); });
  net.forward();
  EXPECT_GT(
      for_arrays(folder, "out",
                 [&](const std::string& name, const Array& expected) {
                   EXPECT_TRUE(close(net.blob(name), expected, name == "mask" ? 0 : tolerance));
                 }),
      0);
  for_arrays(folder, "after", check_blob_of_layer(&Net::parameters));
  for_arrays(folder, "topdiff",
             [&](const std::string& name, const Array& array) { net.set_gradient(name, array); });
  net.backward();
  for_arrays(folder, "bottomdiff", [&](const std::string& name, const Array& expected) {
    EXPECT_TRUE(close(net.gradient(name), expected));
  });
  for_arrays(folder, "paramdiff", check_blob_of_layer(&Net::parameter_gradients));
}

TEST_F(Golden, Layers) {
  SKIP_WITHOUT_SHARED();
  int cases = 0;
  for (const fs::path& folder : fs::directory_iterator(shared_path("golden/layers"))) {
    SCOPED_TRACE(folder.filename());
    EXPECT_EQ(error_of([&] { check_layer_case(folder, true); }), "no error");
    EXPECT_EQ(error_of([&] { check_layer_case(folder, false); }), "no error");
    ++cases;
  }
  std::cout << cases << " layer cases\n";
  EXPECT_GE(cases, 153);
}

void expect_same_arrays(const std::vector<Array>& got, const std::vector<Array>& expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (std::size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(close(got[i], expected[i]));
}

std::vector<Array> blobs_in(const std::string& path) {
  std::vector<Array> blobs;
  for (const LayerWeights& weights : read_caffemodel(path).layers)
    blobs.insert(blobs.end(), weights.blobs.begin(), weights.blobs.end());
  return blobs;
}

void check_trace(const std::string& log) {
  const std::vector<std::string> rows = split(read_file("trace.csv"), '\n');
  ASSERT_EQ(rows.size(), 6);
  for (std::size_t row = 1; row < rows.size(); ++row) {
    const std::vector<std::string> cells = split(rows[row], ',');
    const std::string rate_label = "Iteration " + cells[0] + ", lr = ";
    const std::string before = log.substr(0, log.find(rate_label));
    const Array got{{2},
                    {static_cast<float>(logged(log, rate_label)),
                     static_cast<float>(logged(before, ", loss = "))}};
    EXPECT_TRUE(close(got, {{2}, {std::stof(cells[1]), std::stof(cells[2])}})) << rows[row];
  }
}

TEST_F(Golden, Solvers) {
  SKIP_WITHOUT_SHARED();
  int cases = 0;
  for (const fs::path& folder : fs::directory_iterator(shared_path("golden/solvers"))) {
    SCOPED_TRACE(folder.filename());
    fs::create_directory(folder.filename());
    fs::current_path(folder.filename());
    for (const fs::path& file : fs::directory_iterator(folder))
      fs::create_symlink(file, file.filename());

    check_trace(succeed("caffe train -solver solver.prototxt -weights initial.caffemodel" +
                        device_flags()));
    expect_same_arrays(blobs_in("out_iter_3.caffemodel"), blobs_in("golden_iter_3.caffemodel"));
    expect_same_arrays(blobs_in("out_iter_5.caffemodel"), blobs_in("golden_iter_5.caffemodel"));
    const Checkpoint state = read_solverstate("out_iter_3.solverstate");
    const Checkpoint golden = read_solverstate("golden_iter_3.solverstate");
    expect_same_arrays(state.history, golden.history);
    EXPECT_EQ(state.schedule_step, golden.schedule_step);

    succeed(
        "rm out_iter_*; caffe train -solver solver.prototxt -snapshot golden_iter_3.solverstate" +
        device_flags());
    expect_same_arrays(blobs_in("out_iter_5.caffemodel"), blobs_in("golden_iter_5.caffemodel"));
    fs::current_path("..");
    ++cases;
  }
  EXPECT_GE(cases, 20);
}

TEST_F(Golden, DatabasesReadBackAndAreWrittenAlike) {
  SKIP_WITHOUT_SHARED();
  const std::string folder = shared_path("golden/lmdb/");
  succeed(R"(g="$SHARED/golden/lmdb"; convert_imageset "$g/" "$g/list.txt" raw_lmdb &&
             convert_imageset --encoded "$g" "$g/list.txt" encoded_lmdb &&
             compute_image_mean "$g/raw_lmdb" mean.binaryproto)");
  for (const char* name : {"raw_lmdb", "encoded_lmdb"}) {
    const Database theirs(folder + name);
    const Database ours(name);
    ASSERT_EQ(ours.size(), theirs.size());
    const std::string link = concat("their_", name);
    fs::create_directory_symlink(folder + name, link);
    TestNet net(
        layer("Data", "", "x", "top: 'label' data_param { batch_size: 1 source: '" + link + "' }"));
    const ImageList list = ImageList::read_labelled(folder + "list.txt", folder);
    for (Index i = 0; i < theirs.size(); ++i) {
      EXPECT_EQ(ours.key(i), theirs.key(i));
      EXPECT_TRUE(ours.value(i) == theirs.value(i)) << name << " " << theirs.key(i);
      net.forward(i);
      EXPECT_EQ(net.get("x").values,
                nchw_floats(decode_image(read_file(list.path(i)), Pixels::kColour).pixels));
      EXPECT_THAT(net.get("label").values, ElementsAre(list.entries[i].label));
    }
  }
  EXPECT_TRUE(close(read_mean_image("mean.binaryproto"),
                    read_mean_image(folder + "mean.binaryproto"), 1e-7));
}

}  // namespace
}  // namespace caffe::testing
