#include "project/net_writer.hpp"

#include "format/settings.hpp"

namespace caffe {

std::string NetWriter::claim(std::string name) {
  while (!taken_.insert(name).second) name += '_';
  return name;
}

void NetWriter::write(const std::string& name, std::string_view type, const Lines& bottoms,
                      const Lines& tops, const Lines& settings) {
  std::string head = concat("name: ", prototxt_string(name), " type: \"", type, '"');
  for (const std::string& bottom : bottoms) head += " bottom: " + prototxt_string(bottom);
  for (const std::string& top : tops) head += " top: " + prototxt_string(top);
  Lines lines = settings;
  std::erase(lines, "");
  text_ += lines.empty() ? concat("layer { ", head, " }\n")
                         : concat("layer {\n  ", head, "\n  ", join(lines, "\n  "), "\n}\n");
}

std::string NetWriter::add(const std::string& name, std::string_view type, const Lines& bottoms,
                           const Lines& settings) {
  const std::string own = claim(name);
  write(own, type, bottoms, {own}, settings);
  return own;
}

std::string NetWriter::normalized(const std::string& name, const std::string& x, int outputs,
                                  int kernel, int stride) {
  const std::string y =
      add(name, "Convolution", {x},
          {concat("convolution_param { num_output: ", outputs, " kernel_size: ", kernel,
                  kernel > 1 ? concat(" pad: ", kernel / 2) : "",
                  stride > 1 ? concat(" stride: ", stride) : "",
                  R"( bias_term: false weight_filler { type: "msra" } })")});
  write(claim(y + "/bn"), "BatchNorm", {y}, {y},
        {"batch_norm_param { scale_bias: true moving_average_fraction: 0.95 }"});
  return y;
}

std::string NetWriter::relu(const std::string& x) {
  write(claim(x + "/relu"), "ReLU", {x}, {x}, {});
  return x;
}

}  // namespace caffe
