#include "cli/commands.hpp"

namespace kernfuzz {

void add_export_command(Command& /*program*/) {}

}  // namespace kernfuzz
