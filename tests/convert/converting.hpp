#pragma once

#include "cli/project.hpp"
#include "format/npy.hpp"
#include "graph/weights.hpp"
#include "support/test_net.hpp"

#define SKIP_WITHOUT_PEERS()                                                     \
  if (!std::filesystem::exists(tool_path("../test-tools/packages"))) {           \
    GTEST_SKIP() << "skipped: scripts/test.sh installs ONNX Runtime and OpenCV"; \
  }

namespace caffe::testing {

class Converting : public Project {
 protected:
  /// Writes FOLDER/net.prototxt, and random weights for it.
  static void write_model(const std::string& folder, const std::string& prototxt) {
    prepare_folder(folder);
    write_file(folder + "/net.prototxt", prototxt);
    TestNet net(prototxt, Passes::kOff, NetPhase::kTest);
    net.randomize();
    save_weights(net.graph(), net.device(), folder + "/weights.caffemodel");
  }

  static std::string convert(const std::string& folder, const std::string& flags) {
    return concat("cd ", folder,
                  " && caffe convert -model net.prototxt -weights weights.caffemodel -output out ",
                  flags);
  }

  /// Runs a net on TRIAL/in_NAME.npy for each of its inputs, and leaves its outputs in
  /// TRIAL/RESULTS.
  static void predict(const fs::path& trial, const std::string& net, const std::string& weights,
                      const std::string& results, const std::string& flags = "") {
    std::string command = concat("cd ", trial, " && caffe predict -model ../", net, " -weights ../",
                                 weights, " -output ", results, " ", flags);
    for (const fs::path& file : fs::directory_iterator(trial)) {
      const std::string stem = file.stem();
      if (stem.starts_with("in_"))
        command += concat(" -input ", stem.substr(3), "=", file.filename());
    }
    succeed(command);
  }

  static void run_elsewhere(const std::string& engine, const std::vector<std::string>& folders) {
    succeed(concat(R"("$TOOLS/../test-tools/bin/python" "$SOURCE/tests/convert/run_elsewhere.py" )",
                   engine, " ", join(folders, " ")));
  }
};

}  // namespace caffe::testing
