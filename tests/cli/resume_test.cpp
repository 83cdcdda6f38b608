#include "cli/project.hpp"
#include "format/stored.hpp"

namespace caffe::testing {
namespace {

class Resume : public Project {
 protected:
  static std::string weights(int iteration = 6) {
    return read_file(concat("out/run_iter_", iteration, ".caffemodel"));
  }
  /// The iterations of the states, and any other file.
  static std::string on_disk() {
    return succeed(
        "ls -A out | grep -v 'caffemodel$' | sed 's/run_iter_//; s/.solverstate//' | sort -n | "
        "xargs");
  }
};

TEST_F(Resume, FromEveryIterationWithEveryKindOfHistory) {
  for (const char* type : {"SGD", "Adam"}) {
    write_file(
        "solver.prototxt",
        concat("net: 'net.prototxt' type: '", type,
               "' base_lr: 0.01 momentum: 0.9 lr_policy: 'multistep' gamma: 0.5 stepvalue: [2, 4] ",
               "max_iter: 6 iter_size: 2 snapshot: 1 snapshot_prefix: 'out/run'"));
    train();
    const std::string whole = weights();
    for (int i = 1; i <= 6; ++i) {
      train(concat("-snapshot out/run_iter_", i, ".solverstate"));
      EXPECT_TRUE(weights() == whole) << type << " from " << i;
    }
  }
}

TEST_F(Resume, AfterABadSampleInTheMiddleOfAnIteration) {
  edit("net.prototxt", "batch_size: 4 shuffle: true", "batch_size: 1");
  edit("solver.prototxt", "test_iter: 6 test_interval: 3", "iter_size: 2");
  train();
  const std::string whole = weights();
  succeed("rm -r out; cp images/3.png good.png; echo >images/3.png");
  expect_refusal("caffe train -solver solver.prototxt", {"images/3.png"});
  fs::rename("good.png", "images/3.png");
  EXPECT_THAT(train("-snapshot latest"), HasSubstr("Resuming from out/run_iter_1."));
  EXPECT_TRUE(weights() == whole);
}

TEST_F(Resume, AnotherRunsFilesAreNeitherLostNorMistaken) {
  train();
  const std::string start = weights(4);
  EXPECT_THAT(train("-weights out/run_iter_4.caffemodel"),
              HasSubstr("will replace out/run_iter_4.caffemodel"));
  EXPECT_TRUE(read_file("out/run_iter_4.caffemodel.original") == start);
  edit("solver.prototxt", "random_seed: 5", "random_seed: 6");
  EXPECT_THAT(train("-snapshot latest"), HasSubstr("another random_seed, 5"));
  edit("solver.prototxt", "momentum: 0.9", "type: 'AdaGrad'");
  expect_refusal("caffe train -solver solver.prototxt -snapshot latest",
                 {"run_iter_6.solverstate", "SGD", "AdaGrad"});
}

TEST_F(Resume, LatestPassesOverWhatIsNotWhole) {
  edit("solver.prototxt", "max_iter: 6", "max_iter: 12");
  EXPECT_THAT(train("-snapshot latest"), HasSubstr("starts afresh"));
  const std::string whole = weights(12);
  EXPECT_THAT(train("-snapshot latest"), HasSubstr("Resuming from out/run_iter_12."));
  succeed(
      "cd out; rm run_iter_12.caffemodel; truncate -s 200 run_iter_10.solverstate; cp "
      "run_iter_2.caffemodel run_iter_8.caffemodel; touch .run_iter_7.caffemodel.partial");
  expect_refusal("caffe train -solver solver.prototxt -snapshot out/run_iter_10.solverstate",
                 {"run_iter_10.solverstate", "incomplete"});
  EXPECT_TRUE(mentions(train("-snapshot latest -weights unused"),
                       {"over out/run_iter_12.", "over out/run_iter_10.", "over out/run_iter_8.",
                        "Resuming from out/run_iter_6."}));
  EXPECT_TRUE(weights(12) == whole);
  EXPECT_EQ(on_disk(), "2 4 6 8 10 12\n");
}

TEST_F(Resume, LatestDoesNotTrainOverAnotherSolversWork) {
  train();
  edit("solver.prototxt", "display", "type: 'Adam' display");
  expect_refusal("caffe train -solver solver.prototxt -snapshot latest",
                 {"run_iter_6.solverstate", "Adam"});
}

TEST_F(Resume, KeepRemovesOnlyTheRunsOwnSnapshots) {
  edit("solver.prototxt", "max_iter: 6", "max_iter: 1");
  train();
  edit("solver.prototxt", "max_iter: 1", "max_iter: 6 snapshot_keep: 2");
  train();
  EXPECT_EQ(on_disk(), "1 4 6\n");
  write_file("out/run_iter_4.caffemodel", weights(1));  // another run's by now
  edit("solver.prototxt", "max_iter: 6", "max_iter: 10");
  train("-snapshot latest");
  EXPECT_EQ(on_disk(), "1 4 8 10\n");
  edit("solver.prototxt", "max_iter: 10", "max_iter: 16");
  train("-snapshot out/run_iter_10.solverstate");
  EXPECT_EQ(on_disk(), "1 4 8 10 14 16\n");
  EXPECT_EQ(succeed("ls out | grep -c caffemodel"), "6\n");
}

TEST_F(Resume, ALogThatNobodyReadsCostsNoWork) {
  edit("solver.prototxt", "max_iter: 6", "max_iter: 60");
  succeed("caffe train -solver solver.prototxt 2>&1 | grep -m 1 Solving");
  EXPECT_TRUE(fs::exists("out/run_iter_60.solverstate"));
}

// Each release adds a folder, and none is ever changed.
TEST_F(Resume, WhatEarlierReleasesStoredStillOpens) {
  int releases = 0;
  for (const fs::path& release : fs::directory_iterator(source_path("tests/released"))) {
    if (!fs::is_directory(release)) continue;
    SCOPED_TRACE(release);
    fs::copy(release, release.filename(), fs::copy_options::recursive);
    succeed(concat("cd ", release.filename(),
                   " && mv run_iter_4.caffemodel expected && caffe train -solver solver.prototxt "
                   "-snapshot latest 2>&1 | grep Resuming"));
    const Caffemodel expected = read_caffemodel(release.filename() / "expected");
    const Caffemodel got = read_caffemodel(release.filename() / "run_iter_4.caffemodel");
    ASSERT_EQ(got.layers.size(), expected.layers.size());
    for (std::size_t i = 0; i < got.layers.size(); ++i) {
      EXPECT_TRUE(std::ranges::equal(
          got.layers[i].blobs, expected.layers[i].blobs,
          [](const Array& a, const Array& b) { return static_cast<bool>(close(a, b)); }))
          << got.layers[i].name;
    }
    ++releases;
  }
  EXPECT_GE(releases, 1);
}

}  // namespace
}  // namespace caffe::testing
