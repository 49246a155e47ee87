#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/json_reader.hpp"
#include "core/cases/case_file.hpp"
#include "core/cases/check.hpp"
#include "core/cases/fill.hpp"
#include "core/cases/input_views.hpp"
#include "core/cases/parameters.hpp"
#include "core/cases/safetensors.hpp"
#include "core/cases/schema.hpp"

namespace kernfuzz {
namespace {

float read_value(const Node& node, DType dtype) {
  if (dtype == DType::boolean && node.is_boolean()) return node.boolean() ? 1 : 0;
  const double value = node.number();
  if (dtype == DType::boolean && value != 0 && value != 1) {
    reject(node.place(), "a mask holds 0, 1, false or true; an additive mask is a \"bias\"");
  }
  const float rounded = round_to(dtype, value);
  if (std::isinf(rounded) && std::isfinite(value)) {
    reject(node.place(), "{} does not fit {}, whose greatest value is {}", value, name_of(dtype),
           largest(dtype));
  }
  if (!has_nan(dtype) && rounded != value)
    reject(node.place(), "{} is not a value of {}", value, name_of(dtype));
  if (!has_infinity(dtype) && std::isinf(value))
    reject(node.place(), "{} has no infinity", name_of(dtype));
  return rounded;
}

void read_call(const Node& node, Case& c) {
  node.allow_keys({"gradients", "inference", "mask_encoding", "options", "offsets"});
  if (const auto gradients = node.find("gradients")) c.call.gradients = gradients->texts();
  if (const auto inference = node.find("inference")) c.call.inference = inference->boolean();
  if (const auto encoding = node.find("mask_encoding")) {
    c.call.mask_encoding = encoding->as<MaskEncoding>(kMaskEncodingNames);
  }
  if (const auto options = node.find("options")) {
    for (const auto& [name, value] : options->members()) c.call.options[name] = value.text();
  }
  if (const auto offsets = node.find("offsets")) {
    for (const auto& [name, value] : offsets->members()) {
      if (!c.has(name)) reject(value.place(), "the case has no such tensor");
      c.at(name).offset = value.integer();
    }
  }
}

void expect_count(const Node& node, double count, const Tensor& tensor) {
  const int64_t needed = element_count(tensor.shape);
  if (count != static_cast<double>(needed)) {
    reject(node.place(), "has {:.0f} values, but shape {} needs {}", count, tensor.shape, needed);
  }
}

void check_runs(const Node& runs, const Tensor& tensor) {
  double total = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    const Node run = runs.item(i);
    if (run.size() != 2 || run.item(0).integer() < 0) {
      reject(run.place(), "a run is [count, value], and the count is not negative");
    }
    read_value(run.item(1), tensor.dtype);
    total += run.item(0).number();
  }
  expect_count(runs, total, tensor);
}

void check_rows(const Node& rows, const Tensor& tensor) {
  if (tensor.dtype != DType::boolean) reject(rows.place(), "only a mask is given as rows");
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string row = rows.item(i).text();
    if (std::ssize(row) != tensor.shape.back() ||
        row.find_first_not_of("01") != std::string::npos) {
      reject(rows.item(i).place(), "must be {} characters, each 0 or 1", tensor.shape.back());
    }
  }
  expect_count(rows, static_cast<double>(rows.size() * tensor.shape.back()), tensor);
}

std::vector<float> read_stored(const Node& node, const Tensor& tensor, const Path& folder,
                               const std::string& name) {
  const Path file = node.at("file").text();
  if (file.has_parent_path()) reject(node.place(), "\"file\" must be a name beside the case file");
  const std::optional<Node> key = node.find("name");
  try {
    Tensor stored = read_safetensor(read_bytes(folder / file), key ? key->text() : name);
    if (stored.shape != tensor.shape || stored.dtype != tensor.dtype) {
      throw InputError(fmt::format("it holds {} {}, but the case says {} {}", name_of(stored.dtype),
                                   stored.shape, name_of(tensor.dtype), tensor.shape));
    }
    return std::move(stored.values);
  } catch (const InputError& error) {
    reject(node.place(), "{}: {}", (folder / file).string(), error.what());
  }
}

// Everything that can be wrong, at a cost in proportion to the files.
void read_literal_values(const Node& node, const std::string& name, Tensor& tensor,
                         const Path& folder) {
  int sources = 0;
  for (const char* key : {"values", "runs", "rows", "file"}) sources += node.find(key) ? 1 : 0;
  if (sources > 1) reject(node.place(), "give only one of values, runs, rows and file");
  if (const auto runs = node.find("runs")) check_runs(*runs, tensor);
  if (node.find("file")) tensor.values = read_stored(node, tensor, folder, name);
  if (const auto values = node.find("values")) {
    expect_count(*values, static_cast<double>(values->size()), tensor);
    for (size_t i = 0; i < values->size(); ++i) {
      tensor.values.push_back(read_value(values->item(i), tensor.dtype));
    }
  }
  if (const auto rows = node.find("rows")) {
    check_rows(*rows, tensor);
    for (const std::string& row : rows->texts()) {
      for (const char bit : row) tensor.values.push_back(bit == '1' ? 1 : 0);
    }
  }
}

// A few bytes of file can stand for many values, so this comes last.
void expand_values(const Node& node, const std::string& name, Tensor& tensor) {
  if (const auto runs = node.find("runs")) {
    for (size_t i = 0; i < runs->size(); ++i) {
      const Node run = runs->item(i);
      tensor.values.insert(tensor.values.end(), run.item(0).integer(),
                           read_value(run.item(1), tensor.dtype));
    }
  } else if (tensor.values.empty()) {
    tensor.values = fixed_fill(name, tensor.dtype, tensor.shape).values;
  }
}

void read_shapes(const Node& tensors, Case& c) {
  const Words names = tensor_names(c.op);
  tensors.allow_keys(names);
  // In the schema's order, since one tensor's dtype may follow another's.
  for (const std::string_view name : names) {
    if (!tensors.json().contains(name)) continue;
    const Node node = tensors.at(name);
    node.allow_keys({"shape", "dtype", "strides", "values", "runs", "rows", "file", "name"});
    const DTypeRule& rule = dtype_rule(c.op, name);
    Tensor tensor{rule.kind == DTypeRule::Kind::usually ? c.dtype : usual_dtype(rule, c),
                  node.at("shape").integers()};
    if (const auto dtype = node.find("dtype")) tensor.dtype = dtype->as<DType>(kDTypeNames);
    if (const auto strides = node.find("strides")) tensor.strides = strides->integers();
    c.tensors[std::string(name)] = tensor;
  }
}

/// What a file says of a view would be ignored.
void check_views(const Node& tensors, const Case& c) {
  for (const InputView& view : c.expect_error ? std::vector<InputView>{} : input_views(c)) {
    const Node node = tensors.at(view.name);
    if (node.find("strides")) reject(node.place(), "the case's params set its strides");
    for (const char* key : {"values", "runs", "file"}) {
      if (view.of != view.name && node.find(key))
        reject(node.place(), "it is a part of {}, so give only its shape and dtype", view.of);
    }
  }
}

Case read_case(const Node& root, const Path& folder) {
  const int64_t format = root.at("format").integer();
  if (format > kCaseFormat) {
    reject(root.at("format").place(),
           "format {} is newer than this release, which reads format {}; upgrade kernfuzz", format,
           kCaseFormat);
  }
  if (format < 1) reject(root.at("format").place(), "there is no format {}", format);
  root.allow_keys({"format", "note", "op", "dtype", "params", "tensors", "call", "expect",
                   "finding", "saved_for"});
  Case c{.op = read_op(root.at("op")),
         .dtype = root.at("dtype").as<DType>(std::span(kDTypeNames).first(kFloatTypes.size()))};
  if (const auto note = root.find("note")) c.note = note->text();
  if (const auto expect = root.find("expect")) {
    c.expect_error = expect->choice(std::array<std::string_view, 2>{"result", "error"}) == 1;
  }
  if (const auto params = root.find("params")) c.params = read_params(*params, c.op);
  read_shapes(root.at("tensors"), c);
  if (const auto call = root.find("call")) read_call(*call, c);
  validate_structure(c);
  check_views(root.at("tensors"), c);

  const auto tensors = root.at("tensors").members();
  for (const auto& [name, node] : tensors) read_literal_values(node, name, c.at(name), folder);
  for (const auto& [name, node] : tensors) expand_values(node, name, c.at(name));
  settle(c);
  if (!c.has("grad_out") && !c.forward_only()) {
    c.tensors["grad_out"] = fixed_fill("grad_out", c.dtype, out_shape(c));
  }
  validate(c);
  return c;
}

FindingRecord read_finding(const Node& node, const Path& folder) {
  node.allow_keys({"target", "check", "output", "detail", "needs", "also", "versions", "original",
                   "site", "behaviour", "flaky", "worse"});
  FindingRecord record{node.at("target").text(), node.at("check").text(), node.at("output").text()};
  if (const auto detail = node.find("detail")) record.detail = detail->text();
  if (const auto site = node.find("site")) record.site = read_site(*site);
  if (const auto behaviour = node.find("behaviour")) record.behaviour = read_behaviour(*behaviour);
  if (const auto flaky = node.find("flaky")) record.flaky = flaky->boolean();
  if (const auto worse = node.find("worse")) record.worse = worse->boolean();
  if (const auto needs = node.find("needs")) record.needs = needs->texts();
  if (const auto also = node.find("also")) {
    for (size_t i = 0; i < also->size(); ++i)
      record.also.emplace_back(also->item(i).at("check").text(), also->item(i).at("output").text());
  }
  if (const auto versions = node.find("versions")) {
    for (const auto& [name, version] : versions->members()) record.versions[name] = version.text();
  }
  if (const auto original = node.find("original")) {
    try {
      record.original = read_case(Node(original->json(), ""), folder);
    } catch (const InputError& error) {
      reject(original->place(), "{}", error.what());
    }
  }
  return record;
}

}  // namespace

const Op* read_op(const Node& node) {
  Words names;
  for (const Op& op : all_ops()) names.push_back(op.name);
  return &all_ops()[node.choice(names)];
}

CaseFile parse_case_file(std::string_view text, const Path& folder) {
  const Json json = parse_json(text);
  const Node root(json, "");
  CaseFile file{read_case(root, folder)};
  if (const auto finding = root.find("finding")) file.finding = read_finding(*finding, folder);
  if (const auto purpose = root.find("saved_for")) {
    purpose->allow_keys({"check", "output"});
    const Node check = purpose->at("check");
    if (!check_named(check.text()))
      reject(check.place(), "\"{}\" is not the name of a check, as \"non_finite\" is",
             check.text());
    const auto output = purpose->find("output");
    file.saved_for = {check.text(), output ? output->text() : ""};
  }
  return file;
}

CaseFile read_case_file(const Path& path) {
  try {
    return parse_case_file(read_text(path), path.parent_path());
  } catch (const InputError& error) {
    reject(path.string(), "{}", error.what());
  }
}

}  // namespace kernfuzz
