#include <fmt/ranges.h>

#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.hpp"
#include "cli/report/op_schema.hpp"
#include "cli/report/text.hpp"
#include "core/cases/case_file.hpp"
#include "core/runner/worker.hpp"

namespace kernfuzz {
namespace {

struct OpsArguments {
  const Op* only = nullptr;
  bool json = false;
  bool call = false;
};

int list_ops(const OpsArguments& arguments) {
  Json schemas = Json::array();
  Names texts;
  for (const Op& op : all_ops()) {
    if (arguments.only != nullptr && arguments.only != &op) continue;
    schemas.push_back(schema_json(&op));
    texts.push_back(schema_text(&op));
  }
  print(arguments.json ? Json{{"ops", schemas}}.dump(2) + "\n"
                       : fmt::format("{}", fmt::join(texts, "\n")));
  return kExitClean;
}

/// It exits with 3 for a bad declaration, as for any target, and with 2 for a bad case.
int describe_call() {
  const Json document = parse_json(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  const Node root(document, "");
  root.allow_keys({"declaration", "case"});
  const std::string declared = json_text(root.at("declaration").json());
  const Case c = parse_case_file(json_text(root.at("case").json())).content;
  Declaration declaration;
  try {
    declaration = parse_declaration(declared);
  } catch (const InputError& error) {
    throw TargetError(fmt::format("its declaration is wrong: {}", error.what()));
  }
  if (c.op != declaration.op)
    reject("op", "is {}, and the declaration's is {}", name_of(c.op), name_of(declaration.op));
  // In ASCII, so that no option's value is escaped again for a terminal.
  print(call_json(Domain(declaration), c).dump(-1, ' ', true) + "\n");
  return kExitClean;
}

}  // namespace

void add_ops_command(Command& program) {
  Command command = program.add_command(
      "ops", "List each op's inputs, outputs, parameters, features and axes", "kernfuzz ops");
  const auto a = std::make_shared<OpsArguments>();
  Names ops;
  for (const Op& op : all_ops()) ops.emplace_back(op.name);
  command.choice("op", ops, "Only this op", [a](size_t index) { a->only = &all_ops()[index]; });
  command.flag("--json", "Print JSON", a->json);
  command.flag("--call",
               R"(For kernfuzz.call in Python: read {"declaration", "case"} from stdin, and print )"
               "the parameters, shapes and dtypes of that call",
               a->call);
  command.on_run([a] { return a->call ? describe_call() : list_ops(*a); });
}

}  // namespace kernfuzz
