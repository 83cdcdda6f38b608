// -model as an ONNX file, and the flags that say what its input is.
#pragma once

#include "cli/flags.hpp"
#include "format/onnx_metadata.hpp"
#include "importer/import.hpp"

namespace caffe::cli {

/// `own`, and -mean, -std and -rgb.
Arguments with_normalization_flags(Arguments own);
/// Whether any of those three is given.
bool has_normalization();

/// Imports -model, with the normalization that the flags give.
ImportedNet imported_model(const NetContext& context, ImportOptions options);

/// The net of -model, which may be an ONNX file. Then its layers carry their weights.
NetDescription any_model(NetPhase phase, const NetContext& context, ImportOptions options = {});
/// The same in `phase()`. If -phase is not given, and the model is ONNX or only its TEST phase has
/// data, that becomes TEST.
NetDescription model_in_phase(const NetContext& context);

/// The files of -weights, which only an ONNX model can do without.
Arguments weights_of_any_model();

}  // namespace caffe::cli
