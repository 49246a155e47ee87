#include "cli/commands.hpp"

namespace kernfuzz {

void add_corpus_command(Command& /*program*/) {}

}  // namespace kernfuzz
