#include "caffe/custom_layer.hpp"
#include "layers/host_layer.hpp"
#include "layers/inserted_layers.hpp"
#include "python/native/native.hpp"

namespace caffe::python {
namespace {

// Calls a caffe.layer.Adapter. Nets run without the GIL, so each use of it takes that first.
class PythonLayer final : public CustomLayer {
 public:
  PythonLayer(const LayerInfo& info, bool as_errors) : as_errors_(as_errors) {
    with_gil([&] {
      adapter_ = call(py::module_::import("caffe.layer").attr("Adapter"),
                      py::make_tuple(info.name, info.module, info.layer, info.param_str,
                                     static_cast<int>(info.phase), info.rank, info.ranks));
    });
  }
  ~PythonLayer() override {
    const WithGil gil;
    Py_XDECREF(adapter_.release().ptr());
  }

  const py::object& adapter() const { return adapter_; }

  void setup(const Blobs& bottom, const Blobs& top) override {
    with_gil(
        [&] { blobs = call(adapter_.attr("setup"), py::make_tuple(bottom, top)).cast<Blobs>(); });
  }
  void reshape(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    with_gil([&] { call(adapter_.attr("reshape")); });
  }
  void forward(const Blobs& /*bottom*/, const Blobs& /*top*/) override {
    with_gil([&] { call(adapter_.attr("forward")); });
  }
  void backward(const Blobs& /*top*/, const std::vector<bool>& propagate_down,
                const Blobs& /*bottom*/) override {
    with_gil([&] { call(adapter_.attr("backward"), py::make_tuple(propagate_down)); });
  }

 private:
  void with_gil(const std::function<void()>& work) const {
    const WithGil gil;
    try {
      work();
    } catch (const py::error_already_set& error) {
      if (!as_errors_) throw;
      fail(py::module_::import("caffe.layer")
               .attr("describe")(error.value(), error.trace())
               .cast<std::string>());
    }
  }

  py::object adapter_;
  bool as_errors_;
};

}  // namespace

LayerTypes python_layer_types(bool as_errors) {
  return {{kPythonType, [as_errors](const LayerInfo& info) {
             return std::make_unique<PythonLayer>(info, as_errors);
           }}};
}

py::object adapter_of(Layer& layer) {
  const auto* host = layer.as<HostLayer>();
  const auto* python = host != nullptr ? dynamic_cast<PythonLayer*>(&host->custom()) : nullptr;
  return python != nullptr ? python->adapter() : py::none();
}

void bind_layers(py::module_& module) {
  py::enum_<Category>(module, "Category")
      .value("DATA", Category::kData)
      .value("CONVOLUTION", Category::kConvolution)
      .value("DECONVOLUTION", Category::kDeconvolution)
      .value("INNER_PRODUCT", Category::kInnerProduct)
      .value("BATCH_NORM", Category::kBatchNorm)
      .value("SCALE", Category::kScale)
      .value("ACTIVATION", Category::kActivation)
      .value("DROPOUT", Category::kDropout)
      .value("POOLING", Category::kPooling)
      .value("SPLIT", Category::kSplit)
      .value("LOSS", Category::kLoss);
  py::class_<LayerType>(module, "LayerType")
      .def(py::init([](const std::string& name) { return layer_type(name); }))
      .def_readonly("category", &LayerType::category)
      .def_property_readonly("keeps_positions",
                             [](const LayerType& type) { return type.properties.keeps_positions; })
      .def_property_readonly("loads_images", [](const LayerType& type) {
        return type.properties.read_config != nullptr;
      });
  module.attr("PYTHON_TYPE") = kPythonType;
  py::class_<Blob, std::shared_ptr<Blob>>(module, "HostBlob")
      .def(py::init<>())
      .def("shape", [](const Blob& blob) { return blob.shape().sizes(); })
      .def("reshape", [](Blob& blob, const Sizes& sizes) { blob.reshape(Shape(sizes)); })
      .def("memory", [](const Blob& blob, bool diff) {
        return Memory{blob.memory(), diff ? blob.diff() : blob.data(), blob.count()};
      });
}

}  // namespace caffe::python
