#include "python/native/native.hpp"
#include "report/diagram.hpp"

namespace caffe::python {

void bind_drawing(py::module_& module) {
  using Lines = std::vector<std::string>;
  py::class_<Diagram>(module, "Diagram")
      .def(py::init([](const std::string& direction) { return Diagram{.direction = direction}; }))
      .def("add_box",
           [](Diagram& diagram, const Lines& label, const std::string& colour,
              const std::string& shape) {
             diagram.boxes.push_back({label, colour, shape});
             return diagram.boxes.size() - 1;
           })
      .def("add_arrow",
           [](Diagram& diagram, int from, int to, const Lines& label) {
             diagram.arrows.push_back({from, to, label});
           })
      .def("dot", [](const Diagram& diagram) { return py::bytes(render_dot(diagram)); });
  module.def("upgrade_net", [](const std::string& prototxt) {
    return py::bytes(Settings::parse(prototxt, "NetParameter", {"the NetParameter"}).serialize());
  });
}

}  // namespace caffe::python
