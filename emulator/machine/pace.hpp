// Time, counted in instructions so that a run repeats.
#pragma once

#include "emulator/machine/warp.hpp"

namespace kernfuzz::emulator {

/// Gives the launch its whole budget again, as is due when a block ends.
void extend_deadline(Grid& grid);
/// Sets a new launch's deadline and first check. Some launches also call `keep_alive`, so that a
/// long run of short ones is noticed.
void start_pace(Grid& grid);
/// Sends the heartbeat. Throws Unsupported if the call, though it makes progress, has gone on for
/// longer than anyone would wait.
void keep_alive(Grid& grid);

}  // namespace kernfuzz::emulator
