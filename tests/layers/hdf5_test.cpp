#include "format/hdf5.hpp"

#include "format/stored.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

class Hdf5 : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    if (error_of(require_hdf5) != "no error") GTEST_SKIP() << "skipped: built without HDF5";
  }
};

std::string hdf5_net(const std::string& settings) {
  write_hdf5("a.h5", {"x", "label"}, {{{3, 2}, {0, 10, 1, 11, 2, 12}}, {{3}, {0, 1, 2}}});
  write_hdf5("b.h5", {"x", "label"}, {{{1, 2}, {3, 13}}, {{1}, {3}}});
  write_file("list.txt", "a.h5\r\nb.h5\r\n");
  return layer("HDF5Data", "", "x",
               "top: 'label' hdf5_data_param { source: 'list.txt' " + settings + " }");
}

TEST_F(Hdf5, BatchesRunOnAcrossFilesAndCanBeWrittenOut) {
  TestNet net(hdf5_net("batch_size: 3") +
              "layer { type: 'HDF5Output' bottom: ['x', 'label'] hdf5_output_param { file_name: "
              "'out.h5' } }");
  net.forward(1);
  const Hdf5Reader written("out.h5");
  EXPECT_TRUE(close(written.array("data"), {{3, 2, 1, 1}, {3, 13, 0, 10, 1, 11}}, 0));
  EXPECT_THAT(written.array("label").values, ElementsAre(3, 0, 1));
}

TEST_F(Hdf5, ShufflingKeepsRowsTogetherAndCoversEachEpoch) {
  TestNet net(hdf5_net("batch_size: 4 shuffle: true"));
  std::set<std::vector<float>> orders;
  for (Index pass = 0; pass < 8; ++pass) {
    net.forward(pass);
    const std::vector<float> labels = net.get("label").values;
    EXPECT_THAT(labels, ::testing::UnorderedElementsAre(0, 1, 2, 3));
    for (std::size_t i = 0; i < 4; ++i) EXPECT_EQ(net.get("x").values[2 * i], labels[i]);
    orders.insert(labels);
  }
  EXPECT_GT(orders.size(), 2);
}

TEST_F(Hdf5, BadFilesAreNamed) {
  const std::string net = hdf5_net("batch_size: 1");
  EXPECT_TRUE(mentions(error_of([&] { TestNet(replaced(net, "'label'", "'labels'")); }),
                       {"a.h5", "no dataset \"labels\"", "\"label\""}));
  write_file("b.h5", read_file("b.h5").substr(0, 100));
  EXPECT_TRUE(mentions(error_of([&] { TestNet{net}; }), {"b.h5", "cut short"}));
}

TEST_F(Hdf5, SnapshotsOfRealCaffe) {
  const std::string stem = source_path("tests/layers/recorded/bvlc_iter_2");
  const Caffemodel model = read_caffemodel(stem + ".caffemodel.h5");
  ASSERT_EQ(model.layers.size(), 1);
  EXPECT_EQ(model.layers[0].name, "fc");
  EXPECT_TRUE(close(model.layers[0].blobs.at(1), {{2}, {-2.5, -2.5}}));
  const Checkpoint state = read_solverstate(stem + ".solverstate.h5");
  EXPECT_EQ(state.iteration, 2);
  EXPECT_EQ(state.weights_path, "bvlc_iter_2.caffemodel.h5");
  EXPECT_TRUE(close(state.history.at(1), {{2}, {1.5, 1.5}}));
}

}  // namespace
}  // namespace caffe::testing
