#include "cli/commands.hpp"

namespace kernfuzz {

void add_verify_command(Command& /*program*/) {}

}  // namespace kernfuzz
