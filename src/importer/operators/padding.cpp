#include <algorithm>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

Constant fold_padding(Operation& op, Operand x, int first, const Indices& begin, const Indices& end,
                      double value) {
  const Constant filler =
      x.is_integer ? Constant({}, Indices{to_index(value)}) : Constant::real(value);
  for (int i = 0; i < std::ssize(begin); ++i) {
    const auto border = [&](Index width) {
      return filler.reshaped(x.shape().with(first + i, width));
    };
    x = concatenate(op, {border(begin[i]), x, border(end[i])}, first + i);
  }
  return *x.constant;
}

Operands translate_pad(Operation& op) {
  const Operand& x = op.input(0);
  const Indices axes = op.axes("axes", 3, x.rank()).value_or(counting(0, x.rank()));
  const Indices widths = op.list("pads", 1).value_or(Indices());
  if (widths.size() != 2 * axes.size())
    fail("its pads must have ", 2 * axes.size(), " values, but has ", widths.size());
  const std::optional<Constant> value = op.argument("value", 2);
  const std::string mode = upper_case(op.text("mode", "constant"));
  if (mode != "CONSTANT" && mode != "REFLECT" && mode != "EDGE" && mode != "WRAP")
    refuse("its mode ", quote(lower_case(mode)), " is not supported");

  const bool transposes = is_channels_last(x);
  Indices begin(x.rank());
  Indices end(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = transposes ? kToChannelsLast[axes[i]] : axes[i];
    begin[axis] = widths[i];
    end[axis] = widths[axes.size() + i];
  }
  const Operand y = pad(op, transposes ? channels_first(op, x) : x, 0, begin, end, mode,
                        value && value->count() > 0 && mode == "CONSTANT" ? (*value)[0] : 0);
  return {transposes ? channels_last(op, y) : y};
}

}  // namespace

Operand pad(Operation& op, const Operand& x, int first, Indices begin, Indices end,
            const std::string& mode, double value) {
  std::vector<Range> kept;
  for (int i = 0; i < std::ssize(begin); ++i) {
    if (min(begin[i], end[i]) >= 0) continue;
    kept.push_back({first + i, max<Index>(0, -begin[i]), end[i] < 0 ? end[i] : Range::kOpen});
    begin[i] = max<Index>(begin[i], 0);
    end[i] = max<Index>(end[i], 0);
  }
  Operand cropped = slice(op, x, kept);

  for (; !begin.empty() && begin.back() + end.back() == 0; end.pop_back()) begin.pop_back();
  if (begin.empty()) return cropped;
  // An image's padding starts at its height.
  for (; first != 2 && begin[0] + end[0] == 0; ++first) {
    begin.erase(begin.begin());
    end.erase(end.begin());
  }
  if (x.constant && mode == "CONSTANT") return fold_padding(op, cropped, first, begin, end, value);
  return {op.add({"Pad",
                  {op.blob(cropped)},
                  Block("pad_param")("axis", first, 2)("begin", begin)("end", end)(
                      "mode", mode, "CONSTANT")("value", value, 0)}),
          x.is_integer};
}

Operators padding_operators() { return {{"Pad", translate_pad}}; }

}  // namespace caffe::importer
