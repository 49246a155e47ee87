#include "cli/commands.hpp"

namespace kernfuzz {

void add_minimize_command(Command& /*program*/) {}

}  // namespace kernfuzz
