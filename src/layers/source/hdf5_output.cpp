#include "format/files.hpp"
#include "format/hdf5.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// Writes the latest batch of its two bottoms to `file_name`, as the datasets "data" and "label".
class Hdf5OutputLayer final : public Layer {
 public:
  explicit Hdf5OutputLayer(const LayerSetup& setup)
      : Layer({.bottoms = {2, 2}, .tops = {0, 0}, .differentiable = false}),
        path_(setup.block("hdf5_output_param").required_text("file_name")),
        writes_(setup.shard.rank == 0) {
    require_hdf5();
    if (writes_) prepare_file(path_);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (padded_to_images(bottoms[0])[0] != padded_to_images(bottoms[1])[0])
      fail("its bottoms differ in their samples: ", join(bottoms, " and "));
    return {};
  }

  void forward(const Call& call) override {
    if (!writes_) return;
    std::vector<Array> arrays;
    for (const Tensor& x : call.bottoms)
      arrays.push_back({padded_to_images(x.shape), read(call.device, x).values});
    write_hdf5(path_, {"data", "label"}, arrays);
  }

 private:
  std::string path_;
  bool writes_;
};

template LayerPointer create<Hdf5OutputLayer>(const LayerSetup&);

}  // namespace caffe
